"""Breaklines and ground boundaries: snapped to a level's quantised coordinates, and cut into tiles."""
