"""Frames and a setup in; the camera's levels and a better setup out."""
