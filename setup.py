"""The package's metadata, for pip and colcon."""

from pathlib import Path

from setuptools import find_packages, setup

NAME = "uav_rl_planner"


def list_data_files(directory: str, pattern: str) -> tuple[str, list[str]]:
    """Return the `data_files` entry that installs the matching files in the share directory."""
    return f"share/{NAME}/{directory}", [str(path) for path in Path(directory).glob(pattern)]


setup(
    name=NAME,
    version="0.1.0",
    description="Keeps a drone on a safe, short route while no-fly zones move around it",
    license="Apache-2.0",
    python_requires=">=3.12",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed", "models/*.onnx", "examples/*", "report/assets/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        list_data_files("launch", "*.py"),
        list_data_files("config", "*.*"),
    ],
    install_requires=[
        "joblib>=1.4",
        "mavsdk>=4.1,<5; sys_platform == 'linux'",
        "numba>=0.60",
        "numpy>=1.26",
        "onnxruntime>=1.17",
        "pydantic>=2.9",
        "pyproj>=3.4",
        "PyYAML>=5.4",
        "rich",
        "shapely>=2.0",
        "threadpoolctl>=3.0",
        "typer>=0.12",
        "XStatic-Leaflet>=1.9.3,<2",  # Only its JavaScript is used, embedded in reports.
    ],
    extras_require={
        "gis": ["pyogrio>=0.10"],
        "plot": ["matplotlib>=3.7", "pillow>=9.1"],
        "terrain": ["rasterio>=1.3"],
        # A third party's builds of ROS 2 Jazzy, for machines that have no ROS of their own.
        "ros": [
            "ros-rclpy[fastrtps]==7.1.6",
            "ros-diagnostic-msgs",
            "ros-geometry-msgs",
            "ros-nav-msgs",
            "ros-sensor-msgs",
            "ros-std-srvs",
            "ros-visualization-msgs",
        ],
        "train": ["gymnasium>=1.0", "onnx>=1.16", "tensorboard", "torch>=2.13"],
        "dask": ["distributed"],
        "test": ["playwright", "pytest", "scipy"],
        "dev": [
            "colcon-core",
            "colcon-ros",
            "import-linter",
            "mypy",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "scipy",
            "types-PyYAML",
        ],
        "bench": ["pygmo", "scipy", "stable-baselines3>=2.4"],
        # OMPL has no wheel for Python 3.14, so `make bench` installs it in a 3.12 environment.
        "bench-ompl": ["ompl>=2.0"],
    },
    entry_points={
        "console_scripts": [
            f"uav-rl-planner = {NAME}.cli.main:main",
            f"planner_node = {NAME}.ros.planner_node:main",
            f"px4_bridge_node = {NAME}.ros.px4_bridge_node:main",
            f"sitl_node = {NAME}.ros.sitl_node:main",
            f"sim_node = {NAME}.ros.sim_node:main",
        ]
    },
)
