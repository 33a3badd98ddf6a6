"""Turns shapes into pixels. Its modules import Numba, so they are loaded only when a picture is wanted."""
