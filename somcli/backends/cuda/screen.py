"""Prepares nodes for the screen on tensor cores, with a bound on every rounding error."""

import math
from typing import Any

import torch
import triton

from somcli.backends.cuda.kernels import RANGE, screen

TILE = 64
_ROWS = 128
_HALF_ERROR, _HALF_FLOOR, _FLOAT_ERROR = 2.0**-11, 2.0**-25, 2.0**-24


class Screen:
    def __init__(self, points: Any, lack_direction: Any) -> None:
        """Nodes that lack a direction lie at a right angle to every row."""
        count, features = points.shape
        self._origin = points[:: count // 16 + 1].median(0).values.float()
        points = torch.cat([points, points[-1:].expand(-count % TILE, -1)]) - self._origin
        self._gain = (RANGE / points.abs().max().clamp_min(1e-30)).float()
        points = (points * self._gain).view(-1, TILE, features)
        centres = points.mean(1, keepdim=True)
        offsets, sizes = points - centres, (points * points).sum(2)
        if lack_direction is not None:
            sizes.view(-1)[:count] += lack_direction * self._gain.double() ** 2

        width = triton.cdiv(features, 64) * 64 if features > 32 else 16 * triton.cdiv(features, 16)
        self._centres = (-2 * centres[:, 0]).float()
        self._offsets = torch.nn.functional.pad(-2 * offsets, (0, width - features)).half()
        radius, longest = offsets.norm(dim=2).amax(1), sizes.amax(1).sqrt()
        # Tensor cores truncate as they add, so an addition is allowed four times the usual error.
        coarse = 2 * (2.01 * _HALF_ERROR + 4 * (width + 8) * _FLOAT_ERROR)
        fine, floor = 2 * (features + 16) * _FLOAT_ERROR, 2 * math.sqrt(width) * _HALF_FLOOR
        by_length = (coarse + floor / RANGE) * radius + fine * longest + floor
        self._errors = torch.stack([by_length, 8 * _FLOAT_ERROR * longest * longest], 1).float()
        self._sizes = sizes.float().view(-1)
        self._sizes[count:] = math.inf

    def could_win(self, rows: Any, ranks: int) -> Any:
        """(tiles, rows): whether the tile could win. Any could, for an incomplete row."""
        moved = ((rows - self._origin) * self._gain).float()
        lengths, width = moved.norm(dim=1), self._offsets.shape[2]
        halves = (moved * (RANGE / lengths)[:, None]).half()
        halves = torch.nn.functional.pad(halves, (0, width - moved.shape[1]))
        # The bound allows for nothing coarser than float32, whatever the caller lets PyTorch do.
        is_coarse = torch.backends.cuda.matmul.fp32_precision == "tf32"
        kind = torch.float64 if is_coarse else torch.float32
        lower = (self._centres.to(kind) @ moved.to(kind).T).float()
        thresholds = torch.empty_like(lengths)
        screen[(triton.cdiv(len(rows), _ROWS),)](
            *(
                halves,
                lengths,
                self._offsets,
                self._sizes,
                self._errors,
                lower,
                thresholds,
                *lower.shape[::-1],
            ),
            *(width, min(width, 64), _ROWS, TILE, ranks > 1),
            enable_fp_fusion=True,
        )
        return (
            lower > thresholds.where((lengths > 1e-12) & (lengths < 1e18), math.inf)
        ).logical_not_()
