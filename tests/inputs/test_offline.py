"""No input opens a network address. Every address here is that of a listener which the test owns."""

import gzip
import os
import socket
import subprocess
import sys
import threading
import zipfile

import numpy as np
import pytest

from cook.errors import InputError
from formats import vrt
from formats.errors import FormatError
from tests.inputs.forms import write, zipped
from tests.inputs.support import hills, read, save, vrt_of

HEIGHTS = hills(6, 8)
PAM = '<PAMDataset><Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{}</MDI></Metadata></PAMDataset>'


@pytest.fixture
def url(monkeypatch):
    """The address of a listener on loopback. The test fails if anything connects to it."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")  # As is usual, and it takes curl past any proxy.
    requests = []

    def listen():
        while requests[-1:] != [b"stop"]:
            with server.accept()[0] as connection:
                requests.append(connection.recv(100))

    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=listen, daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}/t.tif"
        with socket.create_connection(server.getsockname()) as connection:
            connection.sendall(b"stop")
        thread.join()
    assert requests == [b"stop"]


def service(url):
    return (
        f'<GDAL_WMS><Service name="TMS"><ServerUrl>{url}</ServerUrl></Service><DataWindow>'
        "<UpperLeftX>0</UpperLeftX><UpperLeftY>1</UpperLeftY><LowerRightX>1</LowerRightX>"
        "<LowerRightY>0</LowerRightY><TileLevel>0</TileLevel></DataWindow></GDAL_WMS>"
    )


def with_overviews(path, url):
    return save(path, HEIGHTS, edit=lambda file: file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=url))


def with_sidecar(folder, suffix, content):
    write(folder / f"t.tif{suffix}", content)
    return save(folder / "t.tif", HEIGHTS)


def naming(path):
    return write(path.with_name("outer.vrt"), vrt_of(path.name))


def in_archive(folder, url):
    zipped(folder / "a.zip", with_overviews(folder / "t.tif", url))
    return write(folder / "t.vrt", vrt_of(f"/vsizip/{folder}/a.zip/data/t.tif"))


ROUTES = {
    "url": lambda d, url: write(d / "t.vrt", vrt_of(url)),
    "vsicurl": lambda d, url: write(d / "t.vrt", vrt_of(f"/vsicurl/{url}")),
    "zip of vsicurl": lambda d, url: write(d / "t.vrt", vrt_of(f"/vsizip//vsicurl/{url}.zip/t.tif")),
    "wms prefix": lambda d, url: write(d / "t.vrt", vrt_of(f"WMS:{url}")),
    "opendap": lambda d, url: write(d / "t.vrt", vrt_of(f'NETCDF:"{url}":z')),
    "escaped": lambda d, url: write(d / "t.vrt", vrt_of(url.replace("h", "&#104;"))),
    "vrt named tif": lambda d, url: write(d / "t.tif", vrt_of(url)),
    "nested vrt": lambda d, url: naming(write(d / "t.vrt", vrt_of(url))),
    "zipped vrt": lambda d, url: zipped(d / "t.zip", write(d / "t.tif", vrt_of(url))),
    "gzipped vrt": lambda d, url: write(d / "t.gz", gzip.compress(vrt_of(url).encode())),
    "srs": lambda d, url: write(d / "t.vrt", vrt_of(None).replace("EPSG:32632", url)),
    "service": lambda d, url: write(d / "t.tif", service(url)),
    "service in a vrt": lambda d, url: naming(write(d / "t.tif", service(url))),
    "service as mask": lambda d, url: with_sidecar(d, ".msk", service(url)),
    "overviews": lambda d, url: with_overviews(d / "t.tif", url),
    "overviews in a vrt": lambda d, url: naming(with_overviews(d / "t.tif", url)),
    "overviews in an archive": in_archive,
    "overviews of overviews": lambda d, url: with_sidecar(
        d, ".ovr", with_overviews(d / "o", url).read_bytes()
    ),
    "overviews in aux.xml": lambda d, url: with_sidecar(d, ".aux.xml", PAM.format(url)),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_file_that_leads_to_the_network_is_refused(route, url, tmp_path):
    with pytest.raises(
        InputError, match=r"network address|not a local file|elsewhere|overviews|not the TIFF"
    ):
        read(ROUTES[route](tmp_path, url))


def test_an_address_is_no_source_crs_or_geoid(url, tmp_path):
    path = save(tmp_path / "t.tif", HEIGHTS, crs=None)
    for name, settings in ((url, {}), (f"/vsicurl/{url}", {}), (path, {"crs": url}), (path, {"geoid": url})):
        with pytest.raises(InputError):
            read(name, **settings)


def test_an_address_in_metadata_is_only_text(url, tmp_path):
    save(tmp_path / "t.tif", HEIGHTS)
    text = vrt_of("t.tif", extra=f'<Metadata><MDI key="credit">{url}</MDI></Metadata>')
    np.testing.assert_array_equal(read(write(tmp_path / "t.vrt", text)).heights, HEIGHTS)


@pytest.mark.parametrize("name", ["/vsis3/bucket/t.tif", "/vsiaz/c/t.tif", "/vsizip//vsigs/b/t.zip/t.tif"])
def test_the_parser_refuses_cloud_storage(name):
    with pytest.raises(FormatError, match="network address"):
        vrt.decode(vrt_of(name).encode())


def test_the_parser_refuses_code_and_entities():
    with pytest.raises(FormatError, match="pixelfunctioncode"):
        vrt.decode(vrt_of(None, extra="<PixelFunctionCode>pass</PixelFunctionCode>").encode())
    with pytest.raises(FormatError, match="DOCTYPE"):
        vrt.decode(b'<!DOCTYPE a [<!ENTITY b "c">]><VRTDataset/>')


def test_reading_writes_nothing_and_records_every_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(save(tmp_path / "t.tif", HEIGHTS), "t.tif")
    write(tmp_path / "t.tif.aux.xml", "<PAMDataset/>")
    write(tmp_path / "t.gz", gzip.compress((tmp_path / "t.tif").read_bytes()))
    names = "t.tif", f"/vsizip/{tmp_path}/a.zip/t.tif", f"/vsigzip/{tmp_path}/t.gz"
    path = write(tmp_path / "t.vrt", vrt_of(*names))
    before = sorted(map(str, tmp_path.iterdir()))
    found = read(path)
    np.testing.assert_array_equal(found.heights, np.tile(HEIGHTS, 3))
    assert sorted(found.workspace.inputs.files) == before == sorted(map(str, tmp_path.iterdir()))


def test_the_host_process_keeps_its_own_gdal_and_proj_settings(tmp_path):
    script = """
import os, sys, pyproj, rasterio
from cook.sources import crs, gdal

def settings():
    cache = rasterio.env.get_gdal_config("GDAL_CACHEMAX") >> 20
    print(os.environ["PROJ_NETWORK"], pyproj.network.is_network_enabled(), cache)

with gdal.dataset(sys.argv[1], "t.tif"), crs.offline_pyproj():
    settings()
crs.convert(500_000.0, 0.0, "EPSG:32632", crs.WGS84)
settings()
"""
    env = os.environ | {
        "PROJ_NETWORK": "ON",
        "PROJ_NETWORK_ENDPOINT": "offline://none",
        "GDAL_CACHEMAX": "300",
    }
    command = [sys.executable, "-c", script, save(tmp_path / "t.tif", HEIGHTS)]
    assert subprocess.check_output(command, env=env, text=True).splitlines() == [
        "OFF False 24",
        "ON True 300",
    ]
