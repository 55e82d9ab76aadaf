"""The one place where the number of seats chooses a protocol."""

from fedanon.core.protocol.context import Seating
from fedanon.core.protocol.four_seats import FourSeatModel
from fedanon.core.protocol.model import SecurityModel
from fedanon.core.protocol.three_seats import ThreeSeatModel


def model_for(seating: Seating) -> SecurityModel:
    return {3: ThreeSeatModel(), 4: FourSeatModel()}[len(seating.trustees)]
