"""Fly random missions in SITL, and compare each true track with the audit's corridor.

PX4_DIR or ARDUPILOT_DIR names a checkout with a SITL build. A flight that is already in the
records directory is evaluated again without flying.
"""

import argparse
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np

from support.random_missions.campaign import load_record, save_record
from support.random_missions.corridor_metrics import evaluate_flight

MAX_WIDTH = 5.0  # Metres, at the 95th percentile.


def fly_seed(autopilot, seed, path):
    case = import_module(f"support.random_missions.{autopilot}_missions").generate_case(seed)
    driver = import_module(f"support.random_missions.{autopilot}_flights")
    with tempfile.TemporaryDirectory() as directory:
        flight = driver.fly_case(
            case, Path(os.environ[f"{autopilot.upper()}_DIR"]), Path(directory)
        )
    save_record(path, case, flight)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("autopilot", choices=["px4", "ardupilot"])
    parser.add_argument("--seeds", default="0:100", help="First seed and end, such as 0:100.")
    parser.add_argument("--records", type=Path, required=True, help="Directory of the flights.")
    parser.add_argument("--no-fly", action="store_true", help="Skip seeds that have no record.")
    arguments = parser.parse_args()
    arguments.records.mkdir(parents=True, exist_ok=True)
    evaluations, failsafe_count = [], 0
    for seed in range(*map(int, arguments.seeds.split(":"))):
        path = arguments.records / f"{arguments.autopilot}_{seed}.json.gz"
        if not path.exists():
            if arguments.no_fly:
                continue
            fly_seed(arguments.autopilot, seed, path)
        case, flight = load_record(path)
        evaluations.append(evaluation := evaluate_flight(case, flight))
        failsafe_count += flight.failsafe_time is not None
        if evaluation.refusal or evaluation.predicted_refusal:
            result = f"refused: {evaluation.refusal!r}; predicted: {evaluation.predicted_refusal!r}"
        else:
            point = ", ".join(f"{value:g}" for value in evaluation.max_excess_point)
            result = f"excess {evaluation.max_excess:.2f} m at ({point}); "
            result += f"p95 width {np.percentile(np.r_[0, evaluation.widths], 95):.1f} m"
        print(f"{seed}: {'ok' if evaluation.is_correct else 'MISS'}; {result}", flush=True)
    miss_count = sum(not evaluation.is_correct for evaluation in evaluations)
    widths = np.concatenate([evaluation.widths for evaluation in evaluations])
    median_width, p95_width = np.percentile(widths, [50, 95]) if len(widths) else (0, 0)
    print(
        f"{len(evaluations)} missions, {miss_count} misses; "
        f"{sum(bool(evaluation.refusal) for evaluation in evaluations)} refused, "
        f"{failsafe_count} with a failsafe return; "
        f"max excess {max(evaluation.max_excess for evaluation in evaluations):.2f} m; "
        f"width {median_width:.2f} m median, {p95_width:.2f} m p95, over {len(widths):,} sections"
    )
    return int(miss_count > 0 or p95_width > MAX_WIDTH)


if __name__ == "__main__":
    sys.exit(main())
