"""MP4 and GIF files, made from frames on disk."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from taijax.errors import TaichiRuntimeError, TaichiValueError, user_facing
from taijax.tools import _ffmpeg
from taijax.tools._common import StrPath
from taijax.tools.image import as_pixels, imwrite


@user_facing
def make_video(
    input_files: StrPath | Iterable[StrPath],
    width: int = 0,
    height: int = 0,
    frame_rate: float = 24,
    crf: int = 20,
    output_path: StrPath = "video.mp4",
) -> None:
    """Encode images of one format, given as a list or as a pattern like "%04d.png", in H.264.

    A size of 0 is that of the first image. H.264 needs even sizes, so odd ones are rounded down.
    """
    if isinstance(input_files, str | os.PathLike):
        source, piped = _ffmpeg.source(input_files), []
    else:
        source, piped = ["-i", "pipe:"], list(input_files)
        if not piped:
            raise TaichiValueError("a video needs at least one frame")
    scale = f"scale=trunc({width or 'iw'}/2)*2:trunc({height or 'ih'}/2)*2"
    encoding = ["-vf", scale, "-c:v", "libx264", "-crf", str(crf), "-pix_fmt", "yuv420p"]
    _ffmpeg.run(["-framerate", str(frame_rate), *source, *encoding], output_path, piped)


@user_facing
def mp4_to_gif(input_fn: StrPath, output_fn: StrPath, framerate: float) -> None:
    """Make a GIF of the same duration, with `framerate` frames a second, or the format's limit of 100."""
    filters = f"[0]fps={min(framerate, 100)}[frames];[frames][1]paletteuse"
    # Choosing the colours in the same pass would hold every frame in memory.
    with tempfile.TemporaryDirectory() as scratch:
        video, palette = _ffmpeg.source(input_fn), Path(scratch, "palette.png")
        _ffmpeg.run([*video, "-vf", "palettegen"], palette)
        _ffmpeg.run([*video, *_ffmpeg.source(palette), "-lavfi", filters], output_fn)


class VideoManager:
    """Saves frames as PNG files in `output_dir`/frames, and makes videos of them in `output_dir`.

    `post_processor.process(img)` replaces each frame before it is saved. With `automatic_build`, the videos are
    made after 4, 8, 16... frames, which up to doubles the encoding; call `make_video` for the frames after that.
    """

    @user_facing
    def __init__(
        self,
        output_dir: StrPath,
        video_filename: StrPath | None = None,
        width: int | None = None,
        height: int | None = None,
        post_processor: Any = None,
        framerate: float = 24,
        automatic_build: bool = True,
    ) -> None:
        if (width, height) != (None, None) and min(width or 0, height or 0) < 2:
            raise TaichiValueError(f"give both width and height, of 2 or more, or neither; not {width} and {height}")
        if not framerate > 0:
            raise TaichiValueError(f"the frame rate must be positive, not {framerate}")
        self.directory, self.video_filename = os.fspath(output_dir), video_filename
        self.width, self.height, self.framerate = width, height, framerate
        self.post_processor, self.automatic_build = post_processor, automatic_build
        self.frame_directory = os.path.join(self.directory, "frames")
        self.frame_fns: list[str] = []
        os.makedirs(self.frame_directory, exist_ok=True)

    @property
    def frame_counter(self) -> int:
        return len(self.frame_fns)

    def get_frame_directory(self) -> str:
        return self.frame_directory

    def get_output_filename(self, suffix: str) -> str:
        """The path of the video with this suffix, which replaces any that `video_filename` has."""
        return os.path.join(self.directory, os.path.splitext(self.video_filename or "video")[0] + suffix)

    @user_facing
    def write_frame(self, img: Any) -> None:
        """Add an image that `imwrite` accepts. An odd size loses its right column or its top row."""
        pixels = as_pixels(img)
        width, height = (size // 2 * 2 for size in pixels.shape[:2])
        if not width or not height:
            raise TaichiValueError(f"a frame needs at least 2 by 2 pixels, not shape {pixels.shape}")
        pixels = pixels[:width, :height]
        if self.post_processor is not None:
            pixels = as_pixels(self.post_processor.process(pixels))
        name = f"{self.frame_counter:06d}.png"
        imwrite(pixels, Path(self.frame_directory, name))
        self.frame_fns.append(name)
        if self.width is None:
            self.width, self.height = pixels.shape[:2]
        if self.automatic_build and self.frame_counter >= 4 and self.frame_counter.bit_count() == 1:
            self.make_video()

    @user_facing
    def write_frames(self, images: Iterable[Any]) -> None:
        for img in images:
            self.write_frame(img)

    def clean_frames(self) -> None:
        """Delete the frames that this manager wrote. The next frame starts a new video."""
        for name in self.frame_fns:
            Path(self.frame_directory, name).unlink(missing_ok=True)
        self.frame_fns.clear()

    @user_facing
    def make_video(self, mp4: bool = True, gif: bool = True) -> None:
        """Encode the frames that this manager wrote, whatever else their directory holds."""
        if not self.frame_fns:
            raise TaichiRuntimeError("there are no frames to make a video of: call write_frame first")
        frames = [Path(self.frame_directory, name) for name in self.frame_fns]
        with tempfile.TemporaryDirectory() as scratch:
            video = self.get_output_filename(".mp4") if mp4 else os.path.join(scratch, "video.mp4")
            make_video(frames, self.width or 0, self.height or 0, self.framerate, crf=1, output_path=video)
            if gif:
                mp4_to_gif(video, self.get_output_filename(".gif"), self.framerate)
