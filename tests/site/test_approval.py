"""A node answers only the studies that its operator has seen."""

import pytest
from flwr.app import Context, RecordDict
from support import CLINIC_EDGES, cli, clinics, pairs, run_at

from fedcd import InputError
from fedcd.deployment.client_app import SiteClient, listed_site
from fedcd.deployment.credentials import make_node_key
from fedcd.deployment.kit import Kit, write_kit
from fedcd.deployment.templates import peers_file
from fedcd.site.config import SiteConfig
from fedcd.site.peers import key_fingerprint, parse_public_key
from fedcd.site.policy import study_digest
from fedcd.study.study_file import load_study

STUDY = "[variables.stage]\nbins = [1, 2]\n"


@pytest.fixture
def kit(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    frames = clinics()
    kit, _ = write_kit(
        tmp_path / "kit", "link.invalid", list(frames), 1, 2, tmp_path / "study.toml"
    )
    keys = {name: parse_public_key(make_node_key(kit.site(name)).read_bytes()) for name in frames}
    for name, frame in frames.items():
        frame.to_csv(kit.site(name) / "data.csv", index=False)
        (kit.site(name) / "fingerprint.key").write_bytes(b"simulated")
        pins = peers_file({site: key_fingerprint(key) for site, key in keys.items()})
        (kit.site(name) / "peers.toml").write_text(pins)
    return kit


def run(kit, study, masked=True, **settings):
    """A run at the kit's sites, each opened as its node would open it."""
    contexts = (
        Context(1, 1, {"site": str(kit.site(name) / "site.toml")}, RecordDict(), {})
        for name in kit.sites
    )
    sites = [SiteClient(context, listed_site)._site() for context in contexts]
    return run_at(sites, masked=masked, study=study, **settings)


def test_a_study_with_another_cut_point_waits_for_every_operator(kit, tmp_path):
    same, other = tmp_path / "same.toml", tmp_path / "other.toml"
    same.write_text(f"# Notes change nothing.\n{STUDY}")
    other.write_text(STUDY.replace("2]", "2.5]"))
    assert pairs(run(kit, same)) == CLINIC_EDGES
    with pytest.raises(InputError, match=r"Sites site0, site1, site2: .*fedcd approve"):
        run(kit, other)

    declined = cli("approve", kit.site("site0"), "--study", other, input="")
    assert (declined.returncode, (kit.site("site0") / "approved").exists()) == (2, False)
    shown = cli("approve", "--study", other, cwd=kit.site("site0"), input="y\n").stdout
    assert "400 rows, and the variables: outcome, sex, smoker, stage" in shown
    assert "No longer: 'stage' is cut into bins by: 1, 2.\n" in shown
    assert "New: 'stage' is cut into bins by: 1, 2.5.\n" in shown
    with pytest.raises(InputError, match=r"^Sites site1, site2: "):
        run(kit, other)

    for name in ("site1", "site2"):
        assert cli("approve", kit.site(name), "--study", other, "--yes").returncode == 0
    assert pairs(run(kit, other)) == pairs(run(kit, same)) == CLINIC_EDGES
    next((kit.site("site2") / "approved").iterdir()).unlink()
    with pytest.raises(InputError, match=r"^Site site2: "):
        run(kit, other)


def test_a_folder_without_a_study_answers_none(kit):
    (kit.site("site1") / "study.toml").unlink()
    with pytest.raises(InputError, match=r"^Site site1: .*not approved"):
        run(kit, kit.study)


def test_a_list_of_digests_still_takes_the_place_of_the_folders_study(kit):
    listed = {"exclude": ["smoker"]}
    for name in kit.sites:
        with (kit.site(name) / "site.toml").open("a") as file:
            file.write(f'studies = ["{study_digest(load_study(listed)).upper()}"]\n')
    assert "smoker" not in run(kit, listed).variables
    with pytest.raises(InputError, match="not approved"):
        run(kit, kit.study)


def test_a_site_file_with_no_peers_line_takes_no_keys_on_trust(kit):
    site_file = kit.site("site0") / "site.toml"
    site_file.write_text(site_file.read_text().replace('peers = "peers.toml"', ""))
    assert run(kit, kit.study).edges
    (kit.site("site0") / "peers.toml").unlink()
    with pytest.raises(InputError, match=r"^Site site0: .*not pinned.*peers\.toml"):
        run(kit, kit.study)


def test_no_sum_goes_in_clear_where_it_could_be_masked(kit):
    with pytest.raises(InputError, match="could be masked"):
        run(kit, kit.study, masked=False, mixture="GS")


def test_a_run_on_nearly_the_same_rows_is_held_for_the_operator(kit):
    run(kit, kit.study)
    data, rows = kit.site("site1") / "data.csv", clinics()["site1"]
    for changed in (rows[::-1], rows[:-20]):
        changed.to_csv(data, index=False)
        run(kit, kit.study)
    rows[:-1].to_csv(data, index=False)
    with pytest.raises(InputError, match=r"^Site site1: It holds this run.*fedcd approve"):
        run(kit, kit.study)
    shown = cli("approve", kit.site("site1"), "--study", kit.study, "--yes").stdout
    assert "differ by only 1 row from" in shown
    assert run(kit, kit.study).edges


def test_a_kit_gains_a_site(kit):
    assert cli("register", kit.folder, "east", "--add").returncode == 0
    assert Kit.open(kit.folder).sites == (*kit.sites, "east")
    added = SiteConfig.load(kit.site("east") / "site.toml")
    assert (added.superlink, added.study.read_text()) == ("link.invalid:1", STUDY)
