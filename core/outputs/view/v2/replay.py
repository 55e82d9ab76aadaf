"""The opener with which `verify` grows a view of algorithm 2 again."""

from collections.abc import Coroutine
from typing import Any

import numpy as np

from fedanon.core.outputs.view.files.read import View
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.state.classes import LAYER, Classes, ViewLayout
from fedanon.core.outputs.view.state.partition import Partition
from fedanon.core.outputs.view.v1.replay import Replay
from fedanon.core.outputs.view.v2.grow import LayerOpener, grow


class LayerReplay(Replay, LayerOpener):
    def __init__(self, layout: ViewLayout, view: View, sites: int) -> None:
        super().__init__(layout, view, sites)
        root = view.nodes[0]
        self._has_layer = "layer" in root
        if self._has_layer:
            self._cuts[0] = LAYER, 1, 2, root["yes"], root["no"]

    def _growing(self) -> Coroutine[Any, Any, Partition]:
        return grow(self._layout, self)

    async def has_layer(self, step: str, judge: Judge, root: Classes) -> bool:
        return bool(self._log(step, np.array([self._has_layer]))[0])
