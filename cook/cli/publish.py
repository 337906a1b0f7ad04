from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cook.cli import options
from cook.cli.output import complain, print_json, progress
from cook.verify.findings import count


def run(
    tileset: Annotated[Path, Argument(help="A tileset, or a folder of tilesets.")],
    destination: Annotated[str, Argument(help="A folder, or an s3://, gs:// or az:// URL.")],
    prune: Annotated[
        bool, Option("--prune", help="Delete the files that were published before and are gone now.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what differs; upload nothing.")] = False,
    changes: Annotated[
        Path | None, Option(metavar="FILE", help="List the files that a CDN must purge.")
    ] = None,
    relist: Annotated[
        bool, Option("--relist", help="List the last publish's changes too, in case its purge failed.")
    ] = False,
    max_age: Annotated[int, Option(min=0, metavar="SECONDS", help="How long caches may keep a tile.")] = 3600,
    public_url: Annotated[
        str | None, Option(metavar="URL", help="Where clients find the destination. TileJSON names it.")
    ] = None,
    jobs: Annotated[int, Option("--jobs", "-j", min=1, help="Uploads at a time.")] = 16,
    json: options.Json = False,
) -> None:
    """Upload the files that differ from those at the destination, and the index last."""
    from cook.api.publish import publish

    with progress() as advance:
        report = publish(
            tileset,
            destination,
            prune=prune,
            dry_run=dry_run,
            changes=changes,
            relist=relist,
            max_age=max_age,
            public_url=public_url,
            jobs=jobs,
            progress=advance,
        )
    if report.stale:
        complain("note", [f"{count(len(report.stale), 'file')} no longer needed; --prune deletes them"])
    if json:
        print_json({"ok": True, "dry_run": dry_run} | asdict(report))
        return
    uploaded, deleted = ("to upload", "to delete") if dry_run else ("uploaded", "deleted")
    print(
        f"{tileset} -> {report.destination}: {count(len(report.uploaded), 'file')} {uploaded} "
        f"({report.bytes / 1e6:,.1f} MB), {len(report.deleted):,} {deleted}, {report.unchanged:,} unchanged"
    )
