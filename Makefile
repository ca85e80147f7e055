# Each target sets up what it needs in .venv.
PYTHON_VERSION := $(shell cat .python-version)
# OMPL has no wheel for Python 3.14.
OMPL_PYTHON_VERSION := 3.12
BIN := .venv/bin
# Bytecode is compiled on first import and kept: compiling all of it doubles the install time.
PIP_INSTALL := -m pip install --quiet --no-compile --constraint constraints.txt
INSTALL := $(BIN)/python $(PIP_INSTALL)
PYTEST := $(BIN)/python -m pytest
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-unit test-manual docs kernels soak sitl random-missions gazebo lint train bench reproduce dev

demo: .venv/demo.installed
	$(BIN)/uav-rl-planner demo

# These tests run ROS nodes and spend part of their time waiting, so they need more workers than
# there are cores. The other tests only compute.
NODE_TESTS := test/system test/integration/test_nodes.py test/integration/test_faults.py \
	test/integration/test_node_inputs.py test/integration/test_launch.py

test: kernels
	$(PYTEST) --numprocesses 2 --dist worksteal $(addprefix --ignore=,$(NODE_TESTS))
	PX4_DIR= $(PYTEST) --numprocesses 6 --maxschedchunk 1 $(NODE_TESTS)

test-unit: kernels
	$(PYTEST) --numprocesses 2 --dist worksteal test/unit

test-manual: kernels
	PYTHONPATH=. $(BIN)/python scripts/generate_reference.py --check
	PYTHONPATH=test $(BIN)/python -m manual.run_commands

docs: dev
	PYTHONPATH=. $(BIN)/python scripts/generate_reference.py

# Fills the kernel cache, so that the test processes do not all compile.
kernels: dev
	$(BIN)/python -m uav_rl_planner plan trap

soak: dev
	PYTHONPATH=test $(BIN)/python -m soak.fuzz_scenarios
	PYTHONPATH=test $(BIN)/python -m soak.long_flight
	PYTHONPATH=test $(BIN)/python -m soak.load
	$(BIN)/uav-rl-planner evaluate --scenes windy --flights 10000 --seed 600000

REQUIRED_PX4_DIR = $(or $(PX4_DIR),$(error PX4_DIR is not set; expected a PX4 checkout with a SITL build))

sitl: dev
	PX4_DIR=$(REQUIRED_PX4_DIR) $(PYTEST) test/system
	PX4_DIR=$(REQUIRED_PX4_DIR) PYTHONPATH=test $(BIN)/python -m soak.upload_latency

REQUIRED_ARDUPILOT_DIR = $(or $(ARDUPILOT_DIR),$(error ARDUPILOT_DIR is not set; expected an ArduPilot checkout with a SITL build))
RANDOM_MISSIONS := PYTHONPATH=test $(BIN)/python -m soak.random_missions --seeds 1000:1100 --records runs/random_missions

random-missions: dev
	ARDUPILOT_DIR=$(REQUIRED_ARDUPILOT_DIR) $(RANDOM_MISSIONS) ardupilot
	PX4_DIR=$(REQUIRED_PX4_DIR) $(RANDOM_MISSIONS) px4

gazebo: dev
	PX4_DIR=$(REQUIRED_PX4_DIR) PX4_SIMULATOR_KIND=gazebo $(PYTEST) test/system/test_px4_flights.py

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

train: dev
	$(BIN)/python -m training.train_d3qn
	$(BIN)/python -m training.train_sisa

bench: dev .venv-ompl/installed
	$(INSTALL) -e '.[bench]'
	$(BIN)/python -m benchmarks --ompl-python .venv-ompl/bin/python $(if $(SPSO_DIR),--spso $(SPSO_DIR))

reproduce: dev
	$(BIN)/python -m reproduce $(ARGS)

dev: .venv/dev.installed

.venv/demo.installed: setup.py constraints.txt .python-version
	@scripts/create_venv.sh $(PYTHON_VERSION) .venv
	$(INSTALL) -e '.[gis,plot,terrain]'
	$(BIN)/python -c 'import rclpy' 2>/dev/null || $(INSTALL) -e '.[ros]' \
		|| echo "No ROS 2 wheels for this machine; flights will run without the nodes."
	touch $@

.venv/dev.installed: .venv/demo.installed
	$(INSTALL) -e '.[train,dask,dev]'
	touch $@

.venv-ompl/installed: setup.py constraints.txt
	@scripts/create_venv.sh $(OMPL_PYTHON_VERSION) .venv-ompl
	.venv-ompl/bin/python $(PIP_INSTALL) -e '.[bench-ompl]'
	touch $@
