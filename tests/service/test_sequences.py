"""Any sequence of commands agrees with a plain model of who is stored and learned, and touches no foreign file."""

import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import pytest
from helpers import contents, current, write_csv, write_features
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from hemostream import api
from hemostream.data.store import Cohort
from hemostream.trainers.model import ERASED

PATIENT_OF = {f"smear{number}": f"patient{number // 2}" for number in range(8)}
FOREIGN = ("lab/notes.txt", "lab/cells-mine.arrow", "model/versions/000003/state.json", "model/versions/validated/x")
KEEP = 3
labels = st.sampled_from(["AML", "APL", "CLL"])
kills = st.none() | st.integers(0, 12)


class Killed(BaseException):
    pass


@contextmanager
def killed_after(changes):
    """Once so many files have been replaced or deleted, no more are: not even by the command's own cleaning up."""

    def dying(change):
        def call(*arguments, **options):
            nonlocal changes
            changes -= 1
            if changes < 0:
                raise Killed
            return change(*arguments, **options)

        return call

    with suppress(Killed), mock.patch.multiple(Path, replace=dying(Path.replace), unlink=dying(Path.unlink)):
        yield


class Laboratory(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.lab, self.model = self.root / "lab", self.root / "model"
        self.bags = write_features(self.root / "features", PATIENT_OF)
        self.stored, self.versions, self.current, self.forgotten, self.merged = {}, {}, 0, set(), False
        self.append({"smear0": "AML", "smear2": "APL"}, None)
        self.update(None)
        for name in FOREIGN:
            (self.root / name).parent.mkdir(exist_ok=True)
            (self.root / name).write_text(name)

    def teardown(self):
        shutil.rmtree(self.root)

    def run(self, command, kill):
        """A killed command leaves both folders readable, and is repeated."""
        if kill is not None:
            with killed_after(kill):
                command()
            current(self.model)
            lab = Cohort(self.lab)
            assert all((lab.cells(name) == self.bags[name]).all() for name in lab.places)
        command()

    def ingest(self, rows, kill, **options):
        lines = [("id", "patient", "label"), *((name, PATIENT_OF[name], label) for name, label in rows.items())]
        table = write_csv(self.root / "table.csv", lines)
        self.run(lambda: api.ingest(self.root / "features", table, self.lab, api.IngestSettings(**options)), kill)
        self.stored |= {name: label for name, label in rows.items() if PATIENT_OF[name] not in self.forgotten}
        if self.merged:
            self.stored = {name: "AML" if label == "APL" else label for name, label in self.stored.items()}

    @rule(rows=st.dictionaries(st.sampled_from(list(PATIENT_OF)), labels, min_size=1, max_size=4), kill=kills)
    def append(self, rows, kill):
        """A row of a stored sample revises it."""
        self.ingest(rows, kill, append=True)

    @precondition(lambda self: self.stored)
    @rule(data=st.data(), kill=kills)
    def withdraw(self, data, kill):
        self.ingest({data.draw(st.sampled_from(sorted(self.stored))): None}, kill, correct=True)

    @precondition(lambda self: not self.merged)
    @rule(kill=kills)
    def merge(self, kill):
        self.merged = True
        self.ingest({"smear0": "APL"}, kill, append=True, label_map={"APL": "AML"})

    @rule(kill=kills)
    def update(self, kill):
        self.run(lambda: api.update(self.model, self.lab, api.UpdateSettings(method="linear", keep=KEEP)), kill)
        diagnosed = {name: label for name, label in self.stored.items() if label}
        if diagnosed != self.versions.get(self.current):
            self.current = 1 + max(self.versions, default=0)
            self.versions = dict([*self.versions.items(), (self.current, diagnosed)][-KEEP:])

    @rule(data=st.data(), kill=kills)
    def restore(self, data, kill):
        self.current = data.draw(st.sampled_from(list(self.versions)))
        self.run(lambda: api.restore(self.model, self.current), kill)

    @rule(patient=st.sampled_from(["patient1", "patient2", "patient3"]), kill=kills)
    def forget(self, patient, kill):
        self.run(lambda: api.forget(patient, [self.lab, self.model]), kill)
        self.forgotten.add(patient)
        for samples in (self.stored, *self.versions.values()):
            for name in [name for name in samples if PATIENT_OF[name] == patient]:
                del samples[name]

    @invariant()
    def the_folders_hold_what_they_should(self):
        assert {sample.sample_id: sample.label for sample in Cohort(self.lab).samples} == self.stored
        folder = api.versions(self.model)
        assert ([version.number for version in folder.versions], folder.current) == (list(self.versions), self.current)
        learned = sorted((entry.sample_id, entry.label) for entry in folder.load().learned if entry != ERASED)
        assert learned == sorted(self.versions[self.current].items())

    @invariant()
    def only_classes_with_a_sample_are_diagnosed(self):
        if classes := set(self.versions[self.current].values()):
            assert {row["diagnosis"] for row in api.predict(self.model, self.root / "features").rows} <= classes
        else:
            with pytest.raises(api.HemostreamError, match="no sample of any diagnosis"):
                api.predict(self.model, self.root / "features")

    @invariant()
    def no_file_holds_a_forgotten_patient_and_foreign_ones_are_untouched(self):
        theirs = [name for name, patient in PATIENT_OF.items() if patient in self.forgotten]
        traces = [*(name.encode() for name in (*theirs, *self.forgotten)), *(self.bags[n][0].tobytes() for n in theirs)]
        for path, content in (contents(self.lab) | contents(self.model)).items():
            assert not any(trace in content for trace in traces), path
        assert all((self.root / name).read_text() == name for name in FOREIGN)


TestLaboratory = Laboratory.TestCase
TestLaboratory.settings = settings(max_examples=40, stateful_step_count=20)
