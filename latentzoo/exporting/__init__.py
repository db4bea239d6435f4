"""A fitted model as one HTML file, which predicts without Python."""

from latentzoo.exporting.assembly import calculator

__all__ = ["calculator"]
