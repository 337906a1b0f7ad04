"""The figure of the Earth."""

from typing import NamedTuple


class Ellipsoid(NamedTuple):
    """An ellipsoid of revolution, with radii in metres."""

    equatorial_radius: float
    polar_radius: float

    @property
    def radii(self) -> tuple[float, float, float]:
        """The radii along Earth-centred x, y and z."""
        return self.equatorial_radius, self.equatorial_radius, self.polar_radius

    @property
    def eccentricity_squared(self) -> float:
        return 1 - (self.polar_radius / self.equatorial_radius) ** 2


WGS84 = Ellipsoid(6378137.0, 6356752.3142451793)
