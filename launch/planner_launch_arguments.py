"""The arguments of each launch file. This is only data, so it can be read without ROS."""

from pathlib import Path
from typing import NamedTuple

CONFIG_DIRECTORY = Path(__file__).parents[1] / "config"


class Argument(NamedTuple):
    """A launch argument. It is required if `default` is None."""

    name: str
    default: str | None
    description: str
    value_type: type = str  # Of the node parameter with the same name.


SCENARIO = Argument("scenario", "field", "Scenario file or example to fly")
ZONES = Argument("zones", "", "Comma-separated zone files")
DEM = Argument(
    "dem",
    "",
    "Comma-separated elevation files or directories, `download`, or `flat`",
)
PLANNER = Argument("planner", "", "auto, d3qn, sisa, search, or an optimiser such as pso")
SEED = Argument("seed", "0", "Seed of the simulated noise", int)
NAMESPACE = Argument("namespace", "", "Namespace of the nodes and their topics")

# The groups of arguments that are passed to nodes as parameters.
SCENARIO_ARGUMENTS = SCENARIO, ZONES, DEM
PLANNER_ARGUMENTS = (
    Argument("scenario", "", "Scenario file or example with the area, vehicle and static threats"),
    ZONES,
    DEM,
    PLANNER,
    Argument("model", "", "Custom ONNX model; empty for the bundled one"),
)
SIM_ARGUMENTS = (
    *SCENARIO_ARGUMENTS,
    Argument(
        "speed_factor", "1.0", "Maximum ratio of simulated to real time; 0 for no limit", float
    ),
    SEED,
    Argument(
        "result_file", "", "JSON file for the result; if set, the launch ends with the flight"
    ),
)
SITL_ARGUMENTS = (
    Argument("px4_dir", "", "PX4 checkout with a SITL build; empty to attach to a running PX4"),
    Argument("simulator", "sih", "Simulator to start with px4_dir: sih or gazebo"),
    Argument("gui", "true", "Open Gazebo's window", bool),
    Argument("speed_factor", "1.0", "Maximum ratio of simulated to real time, with px4_dir", float),
    Argument("instance", "0", "PX4's instance number", int),
    SEED,
    Argument("result_file", "", "JSON file for the result; empty for none"),
)

ARGUMENTS_BY_FILE = {
    "planner.launch.py": (
        *PLANNER_ARGUMENTS,
        NAMESPACE,
        Argument("params_file", str(CONFIG_DIRECTORY / "planner.yaml"), "YAML file of parameters"),
        Argument("use_sim_time", "false", "Use the time on /clock"),
    ),
    "sim.launch.py": (*SIM_ARGUMENTS, NAMESPACE, Argument("rviz", "false", "Also start RViz")),
    "px4_sitl.launch.py": (
        *SCENARIO_ARGUMENTS,
        *SITL_ARGUMENTS,
        PLANNER._replace(default="auto"),
        NAMESPACE,
        Argument("params_file", "", "YAML file that overrides the parameters of any node"),
    ),
    "onboard.launch.py": (
        Argument("scenario", None, "Mission, or scenario with an origin, area and ceiling"),
        ZONES,
        DEM,
        Argument("url", "serial:///dev/ttyUSB0:921600", "The autopilot's port and baud rate"),
        Argument("system_id", "1", "PX4's MAV_SYS_ID"),
        NAMESPACE,
        Argument("params_file", "", "YAML file that overrides config/onboard.yaml"),
    ),
}
