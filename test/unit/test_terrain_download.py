"""`--dem download`, against a server on the loopback interface."""

import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from support.elevation_tiles import (
    compute_ground_heights,
    load_terrain,
    write_tile,
    write_waypoint_list,
)
from uav_rl_planner import InputError
from uav_rl_planner.mission_api import check_mission
from uav_rl_planner.missions.rules import Rules
from uav_rl_planner.world.dem_sources import URL_VARIABLE
from uav_rl_planner.world.terrain import download

TILE = "Copernicus_DSM_COG_10_N46_00_E009_00_DEM"
INLAND = 46.5, 9.5


class TileHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        (self.server.respond or SimpleHTTPRequestHandler.do_GET)(self)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Serve ./30 and ./90 in place of the two buckets."""
    monkeypatch.chdir(tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(TileHandler, directory=tmp_path)) as server:
        server.requests, server.respond = [], None
        monkeypatch.setenv(URL_VARIABLE, f"http://127.0.0.1:{server.server_port}/{{resolution}}/")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


def publish_tile(name=TILE, south=46, west=9, height=20):
    """Publish a level tile whose first cell is centred on whole degrees, as the real ones are."""
    Path("30", name).mkdir(parents=True)
    heights, cell = np.full((360, 360), height, np.float32), 1 / 360
    path = Path("30", name, f"{name}.tif")
    return write_tile(path, heights, west - cell / 2, south + 1 + cell / 2, cell)


def publish_land_list(*names, filler_count=download.MIN_LAND_TILES):
    filler = (
        download.format_tile_name(index // 360 - 90, index % 360 - 180, 90)
        for index in range(filler_count)
    )
    Path("90").mkdir()
    Path("90/tileList.txt").write_text("\r\n".join([*names, *filler]))


def list_cached_files():
    return [path.name for path in Path("cache").rglob("*") if path.is_file()]


def test_mission_is_checked_over_a_downloaded_tile(server):
    publish_tile()
    mission = write_waypoint_list(Path("in.waypoints"), (*INLAND, 20), (46.5, 9.51))
    audit = check_mission(mission, Rules(dem="download"))
    assert not audit.violations
    assert audit.context.scope.dem == "Copernicus GLO-30"
    assert download.ATTRIBUTION in audit.context.notes
    assert server.requests == [f"/30/{TILE}/{TILE}.tif"]


def test_nothing_is_downloaded_by_default(server):
    mission = write_waypoint_list(Path("in.waypoints"), (*INLAND, 20), (46.5, 9.51))
    with pytest.raises(InputError, match="ground cannot be checked"):
        check_mission(mission, Rules())
    assert server.requests == []


def test_offline_needs_the_cache(server):
    publish_tile()
    load_terrain("download", INLAND)
    server.shutdown()
    server.server_close()
    assert load_terrain("download", INLAND, 5000).compute_ground_height(4000, 0) == 20
    with pytest.raises(InputError, match=r"E010_00_DEM.tif: is not cached, .* check the network"):
        load_terrain("download", (46.5, 10.5))


def test_tiles_across_the_antimeridian_join_the_sea_with_no_gap():
    publish_tile("Copernicus_DSM_COG_10_S17_00_E179_00_DEM", -17, 179, 10)
    publish_tile("Copernicus_DSM_COG_10_S17_00_W180_00_DEM", -17, -180, 20)
    publish_land_list("Copernicus_DSM_COG_30_S17_00_E179_00_DEM")
    model = load_terrain("download", (-16, 180), 3000)
    points = np.random.default_rng(0).uniform(-2990, 2990, (3000, 2))
    assert set(compute_ground_heights(model, points)) == {0, 10, 20}
    corners = [(-2000, -2000), (2000, -2000), (0, 2000)]
    assert compute_ground_heights(model, corners).tolist() == [10, 20, 0]


@pytest.mark.parametrize(
    ("land_tile_count", "message"),
    [(download.MIN_LAND_TILES, "the tile has land"), (9, "lists 10 "), (None, "lists 0 ")],
)
def test_missing_tile_is_not_sea_without_evidence(land_tile_count, message):
    if land_tile_count:
        publish_land_list("Copernicus_DSM_COG_30_N46_00_E009_00_DEM", filler_count=land_tile_count)
    with pytest.raises(InputError, match=message):
        load_terrain("download", INLAND)
    assert f"{TILE}.tif" not in list_cached_files()


def send_content(handler, content, length=None):
    handler.send_response(200)
    if length:
        handler.send_header("Content-Length", str(length))
    handler.end_headers()
    handler.wfile.write(content)


@pytest.mark.parametrize(
    ("respond", "message"),
    [
        (lambda handler, _: handler.send_error(503), "HTTP 503"),
        (lambda handler, _: handler.send_error(403), "HTTP 403"),
        (lambda handler, _: send_content(handler, b"<html>Log in</html>"), "cannot be read"),
        (lambda handler, tile: send_content(handler, tile[:9000], len(tile)), "not received"),
        (lambda handler, tile: send_content(handler, tile[:90_000]), "cannot be read"),
        (lambda handler, tile: send_content(handler, tile[:99], 2**30), "limit of 100 MiB"),
        (lambda handler, _: time.sleep(0.3), "timed out"),
    ],
)
def test_failed_download_is_reported_and_not_cached(server, monkeypatch, respond, message):
    content = publish_tile().read_bytes()
    server.respond = lambda handler: respond(handler, content)
    with (
        monkeypatch.context() as patch,
        pytest.raises(InputError, match=f"{TILE}.tif: .*{message}"),
    ):
        patch.setattr(download, "SOCKET_TIMEOUT", 0.1 if message == "timed out" else 20)
        load_terrain("download", INLAND)
    assert list_cached_files() == []
    server.respond = None
    assert load_terrain("download", INLAND).compute_ground_height(0, 0) == 20


def test_slow_download_ends_at_the_file_timeout(monkeypatch):
    publish_tile()
    monkeypatch.setattr(download, "FILE_TIMEOUT", 0)
    with pytest.raises(InputError, match="not complete after 0 s"):
        load_terrain("download", INLAND)


def test_tile_of_another_position_is_rejected():
    publish_tile(west=10)
    with pytest.raises(InputError, match="expected the bounds"):
        load_terrain("download", INLAND)


@pytest.mark.parametrize(("origin", "half_width"), [(INLAND, 3e5), (INLAND, 1e7), ((90, 0), 100)])
def test_too_many_tiles_are_refused_before_any_request(server, origin, half_width):
    with pytest.raises(InputError, match="expected at most 25"):
        load_terrain("download", origin, half_width)
    assert server.requests == []


def test_unwritable_cache_is_reported():
    Path("cache").touch()
    with pytest.raises(InputError, match=r"cache .* cannot be written"):
        load_terrain("download", INLAND)
