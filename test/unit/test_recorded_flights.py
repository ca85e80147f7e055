"""True tracks and refusals of PX4 and ArduCopter in SITL, against the audit's corridor."""

from pathlib import Path

import numpy as np
import pytest

from support.random_missions.campaign import load_record
from support.random_missions.corridor_metrics import evaluate_flight

MAX_MEDIAN_WIDTH = 20.0  # Metres, so that a corridor cannot pass by being very wide.
RECORDS = sorted((Path(__file__).parents[1] / "data" / "tracks").glob("*.json.gz"))


def test_both_autopilots_have_records():
    assert {path.name.split("_")[0] for path in RECORDS} == {"px4", "ardupilot"}


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.name)
def test_track_stays_in_the_corridor(path):
    evaluation = evaluate_flight(*load_record(path))
    assert evaluation.is_correct, evaluation[:4]
    assert evaluation.refusal or np.median(evaluation.widths) < MAX_MEDIAN_WIDTH


def test_displaced_track_leaves_the_corridor():
    case, flight = next(record for record in map(load_record, RECORDS) if record[1].track)
    displaced_flight = flight._replace(track=np.add(flight.track, (6, 6, 0, 0)))
    assert evaluate_flight(case, displaced_flight).max_excess > 2
