"""A seeded programme whose truth is known, written straight into an empty database.

Its rows follow the pathway's rules. It has no objects and no events.
"""

import itertools
import json
import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from statistics import NormalDist

import sqlalchemy as sa

from rimscreen.core.database import Table, now
from rimscreen.intake.arrivals import Arrival
from rimscreen_models.assessment import assess
from rimscreen_models.bundle import Bundle
from rimscreen_models.results import Disc, Outlines, Reading

# Each site's share of the studies, and its camera.
SITES = {
    "main": (5, "Kestrel 45"),
    "north": (4, "Kestrel 45"),
    "east": (3, "Heron X2"),
    "harbour": (2, "Heron X2"),
    "south": (3, "Wren mobile"),
    "west": (2, "Kestrel 45"),
    "hills": (0.6, "Wren mobile"),
    "valley": (1, "Heron X2"),
}
OUTLIER_SITE, DRIFTING_CAMERA, POOR_GRADER = "harbour", "Wren mobile", "grader-4"
PREVALENCE, BOTH_EYES = 0.06, 0.6  # of patients; of those, the share with two suspect eyes
SPOILT, SPOILT_AT_OUTLIER = 0.015, 0.07  # the share of photographs that nobody can grade
DRIFT_DAYS, VCDR_DRIFT, QUALITY_DRIFT = 40, 0.06, -0.12
# How far the model's score puts suspect eyes from healthy ones, in standard deviations. The newer
# version takes over half way, and each suggests referral above `CUT`.
MODELS, CUT = {"simulated-1": 2.0, "simulated-2": 2.5}, 1.4
# The chance of calling a suspect eye, and a healthy one, rightly at first sight.
SKILL = {f"grader-{n}": (0.9, 0.985) for n in range(1, 7)} | {POOR_GRADER: (0.5, 0.985)}
SENIORS = {"senior-1": (0.98, 0.995), "senior-2": (0.98, 0.995)}
SWAYED = 0.1  # the chance that a grader comes round to the model, where it disagrees
DEADLINE = timedelta(days=7)
TRIAGE_RISK = 0.01

TABLES = (
    *(
        "registers",
        "sites",
        "users",
        "memberships",
        "protocols",
        "patients",
        "batches",
        "studies",
        "photographs",
    ),
    *("receipt_lines", "placements", "jobs", "analyses", "rounds", "gradings", "reviews", "grades"),
    *("eye_grades", "decisions", "follow_ups", "flags"),
)


@dataclass(frozen=True)
class Plan:
    studies: int = 2000
    seed: int = 1
    days: int = 360  # up to today
    protocol: str = "double"
    sample_rate: float = 0.1
    stuck: float = 0.002  # the share of studies that stop, for good, before each reading
    mean_wait_days: float = 1.3  # for each reading
    planted: bool = True  # the poor grader, the outlier site and the drift


@dataclass
class Truth:
    """What a report should find. The lists are of eyes, as if every study had been read twice."""

    files: Counter = field(default_factory=Counter)  # by their line's status
    outcomes: Counter = field(default_factory=Counter)  # None while there is none
    in_time: Counter = field(default_factory=Counter)  # of the studies that are closed or overdue
    pairs: list = field(default_factory=list)  # (first grade, second grade)
    grades: list = field(default_factory=list)  # (grader, grade, outcome)
    scores: list = field(default_factory=list)  # (model, risk, suggestion, first impression, outcome)
    misses: int = 0  # studies that one reading passes and two would refer


def auc_of(model):
    """Against the eye's real state, which graders know only roughly."""
    return NormalDist().cdf(MODELS[model] / math.sqrt(2))


def simulate(database, **plan):
    """Fills a database that holds no study yet, and returns the `Truth`. See `Plan` for the options."""
    with database.write() as db:
        writer = Writer(db)
        truth = Simulation(Plan(**plan), writer).run()
        writer.finish()
    if database.engine.dialect.name == "postgresql":  # as autovacuum soon would
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(sa.text("VACUUM ANALYZE"))
    return truth


class Writer:
    """Takes values as the database stores them. Every row of a table must name the same columns."""

    def __init__(self, db):
        self.db, self.rows, self.columns = db, defaultdict(list), {}
        self.postgres = db.get_bind().dialect.name == "postgresql"
        last = {name: db.scalar(sa.text(f"SELECT max(id) FROM {name}")) or 0 for name in TABLES}
        self.ids = {name: itertools.count(last[name] + 1) for name in TABLES}
        if self.postgres:  # skips the foreign keys, which take most of the time; SQLite checks them
            db.execute(sa.text("SET LOCAL session_replication_role = replica"))

    def add(self, table, created_at, id=None, **values):
        id = id or next(self.ids[table])
        if table not in self.columns:
            self.columns[table] = list(values)
        self.rows[table].append((id, created_at, *values.values()))
        return id

    def flush(self):
        cursor = self.db.connection().connection.cursor()
        for table in TABLES:
            if rows := self.rows.pop(table, None):
                names = ["id", "created_at", *self.columns[table]]
                defaults = {
                    column.name: column.default.arg
                    for column in Table.metadata.tables[table].columns
                    if column.name not in names and column.default is not None and column.default.is_scalar
                }
                columns, rest = ", ".join(f'"{name}"' for name in [*names, *defaults]), (*defaults.values(),)
                if self.postgres:
                    with cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                        for row in rows:
                            copy.write_row(row + rest)
                else:
                    marks = ", ".join("?" * (len(names) + len(rest)))
                    statement = f"INSERT INTO {table} ({columns}) VALUES ({marks})"
                    cursor.executemany(statement, (row + rest for row in rows))

    def finish(self):
        self.flush()
        for table in TABLES if self.postgres else ():
            self.db.execute(sa.text(f"SELECT setval('{table}_id_seq', max(id)) FROM {table}"))


@dataclass
class Eye:
    side: str
    suspect: bool
    photographed: bool = True
    spoilt: bool = False
    risk: float | None = None
    suggestion: str | None = None


@dataclass
class Visit:
    id: int
    site: str
    day: date
    received: object
    model: str
    eyes: list
    placement_ids: list = field(default_factory=list)
    pins: list = field(default_factory=list)
    analysis_ids: list = field(default_factory=list)


@dataclass
class Read:
    """One person's reading, with an answer for each eye."""

    grader: str
    stage: str
    impressions: list
    verdicts: list


class Simulation:
    def __init__(self, plan, writer):
        self.plan, self.writer, self.add = plan, writer, writer.add
        self.random, self.truth = random.Random(plan.seed), Truth()
        # From midnight, so that a seed gives the same programme at any hour.
        self.end = now().replace(hour=0, minute=0, second=0, microsecond=0)
        self.start = self.end - timedelta(days=plan.days)
        self.skill = SKILL | SENIORS | ({} if plan.planted else {POOR_GRADER: SKILL["grader-1"]})
        self.batches, self.patients = {}, defaultdict(list)

    def run(self):
        self.add_people()
        shares = [share for share, _ in SITES.values()]
        for number, site in enumerate(self.random.choices(list(SITES), shares, k=self.plan.studies)):
            self.add_study(site, self.start + (self.end - self.start) * (number / self.plan.studies))
            if number % 5000 == 4999:
                self.writer.flush()
        return self.truth

    def chance(self, share):
        return self.random.random() < share

    def add_people(self):
        began = stamp(self.start)
        self.sites = dict(self.writer.db.execute(sa.text("SELECT name, id FROM sites")).all())
        for name in SITES:
            if name not in self.sites:
                self.sites[name] = self.add(
                    "sites", began, name=name, register_id=self.add("registers", began)
                )
        self.users = {}
        for name in (*SKILL, *SENIORS, "uploader-1"):
            self.users[name] = self.add("users", began, name=name, roles=json.dumps(name.split("-")[:1]))
            for site in SITES:
                self.add("memberships", began, user_id=self.users[name], site_id=self.sites[site])
        self.add(
            "protocols",
            began,
            author_id=self.users["senior-1"],
            name=self.plan.protocol,
            sample_rate=self.plan.sample_rate,
            model_first=False,
            triage_risk=TRIAGE_RISK,
            deadline_days=DEADLINE.days,
        )

    def patient_at(self, site, received):
        """A tenth of the visits are returns, after at least a third of the programme's time."""
        known = self.patients[site]
        if known and self.chance(0.1):
            index = self.random.randrange(len(known))
            if received - known[index][0] > (self.end - self.start) / 3 + timedelta(days=1):
                known[index] = (received, *known[index][1:])
                return known[index][1:]
        suspect = [False, False]
        if self.chance(PREVALENCE):
            suspect = [True, True] if self.chance(BOTH_EYES) else self.random.sample([True, False], 2)
        if self.chance(0.002):
            return None, None, suspect
        identifier = f"{site[:2].upper()}{len(known):06}"
        patient_id = self.add(
            "patients",
            stamp(received),
            site_id=self.sites[site],
            issuer="",
            identifier=identifier,
            key=identifier.lower(),
            name=f"Patient {identifier}",
            folded_name=f"patient {identifier.lower()}",
            birth_date=str(received.date() - timedelta(days=365.25 * self.random.triangular(35, 98, 62))),
        )
        known.append((received, patient_id, identifier, suspect))
        return patient_id, identifier, suspect

    def add_study(self, site, received):
        patient_id, identifier, suspect = self.patient_at(site, received)
        model = list(MODELS)[received > self.start + (self.end - self.start) / 2]
        eyes = [Eye(side, is_suspect) for side, is_suspect in zip("RL", suspect, strict=True)]
        if self.chance(0.005):
            self.random.choice(eyes).photographed = False
        visit = Visit(next(self.writer.ids["studies"]), site, received.date(), received, model, eyes)
        for eye in eyes:
            if eye.photographed:
                self.add_photograph(visit, eye, identifier)
        if self.chance(0.03):
            (status,) = self.random.choices(["refused", "skipped", "held"], [3, 6, 1])
            self.add_line(visit, status, identifier, None)
        outcome, graded_at = self.grade(visit)
        self.truth.outcomes[outcome] += 1
        self.add(
            "studies",
            stamp(received),
            id=visit.id,
            site_id=self.sites[site],
            patient_id=patient_id,
            visit_date=str(visit.day),
            state="ready",
            round_number=1,
            outcome=outcome,
        )
        if outcome in ("refer", "ungradable"):
            track, reason = ("referral", "glaucoma") if outcome == "refer" else ("recall", "ungradable")
            at, kind = stamp(graded_at), {"track": track, "reason": reason, "priority": "routine"}
            self.add("follow_ups", at, study_id=visit.id, **kind, state="open", since=at)

    def batch_of(self, visit):
        if (visit.site, visit.day) not in self.batches:
            at = stamp(visit.received)
            self.batches[visit.site, visit.day] = self.add(
                "batches",
                at,
                site_id=self.sites[visit.site],
                uploader_id=self.users["uploader-1"],
                active_at=at,
                closed_at=at,
            )
        return self.batches[visit.site, visit.day]

    def add_line(self, visit, status, identifier, photograph_id):
        self.truth.files[status] += 1
        line_id, site_id = next(self.writer.ids["receipt_lines"]), self.sites[visit.site]
        sha256 = (
            f"{photograph_id:064x}" if photograph_id else f"f{line_id:063x}" if status == "held" else None
        )
        held = status == "held" and Arrival(
            site_id=site_id, sha256=sha256, patient_identifier=identifier, visit_date=visit.day
        )
        self.add(
            "receipt_lines",
            stamp(visit.received),
            id=line_id,
            batch_id=self.batch_of(visit),
            site_id=site_id,
            file=f"{line_id}.jpg",
            status=status,
            reason=None if photograph_id else f"The simulation {status} it.",
            photograph_id=photograph_id,
            sha256=sha256,
            patient_identifier=identifier,
            patient_key=identifier and identifier.lower(),
            issuer="",
            held=held.model_dump_json() if held else None,
        )

    def add_photograph(self, visit, eye, identifier):
        at, camera = stamp(visit.received), SITES[visit.site][1]
        photograph_id = next(self.writer.ids["photographs"])
        self.add(
            "photographs",
            at,
            id=photograph_id,
            site_id=self.sites[visit.site],
            batch_id=self.batch_of(visit),
            sha256=f"{photograph_id:064x}",
            size=2_000_000,
            camera=camera,
            taken_on=str(visit.day),
        )
        self.add_line(visit, "accepted", identifier, photograph_id)
        if self.chance(0.01):
            self.add_line(visit, "duplicate", identifier, photograph_id)
        visit.placement_ids.append(
            self.add(
                "placements",
                at,
                photograph_id=photograph_id,
                study_id=visit.id,
                eye=eye.side,
                eye_source="dicom",
            )
        )
        eye.spoilt = self.chance(
            SPOILT_AT_OUTLIER if self.plan.planted and visit.site == OUTLIER_SITE else SPOILT
        )
        failed = self.chance(0.0003)
        state, reason = ("failed", "The simulation failed it.") if failed else ("done", None)
        self.add(
            "jobs", at, kind="analyse", photograph_id=photograph_id, state=state, bulk=False, reason=reason
        )
        if not failed:
            drifts = (
                self.plan.planted
                and camera == DRIFTING_CAMERA
                and (self.end - visit.received).days < DRIFT_DAYS
            )
            analysis = self.analysis(visit.model, eye, drifts)
            visit.analysis_ids.append(self.add("analyses", at, photograph_id=photograph_id, **analysis))
        analysis_id = None if failed else visit.analysis_ids[-1]
        visit.pins.append(
            {
                "photograph_id": photograph_id,
                "eye": eye.side,
                "analysis_id": analysis_id,
                "correction_id": None,
            }
        )

    def analysis(self, model, eye, drifts):
        gauss = self.random.gauss
        quality = min(max(gauss(0.35 if eye.spoilt else 0.78, 0.09) + QUALITY_DRIFT * drifts, 0.01), 1)
        scored = not (eye.spoilt and self.chance(0.7))
        vcdr = assessment = None
        if scored:
            score = gauss(MODELS[model] * eye.suspect, 1)
            eye.risk = 1 / (1 + math.exp(4 - 1.5 * (score - CUT) - 1))
            eye.suggestion = "refer" if score > CUT else "no_refer"
            vcdr = min(max(0.42 + 0.08 * score + gauss(0, 0.05) + VCDR_DRIFT * drifts, 0.05), 0.95)
            assessment = _templates(eye.side)[2] % (vcdr, eye.risk, eye.suggestion)
        return {
            "model": model,
            "reading": _templates(eye.side)[scored] % (model, quality),
            "assessment": assessment,
            "status": "scored" if scored else "ungradable",
            "quality": quality,
            "eye": eye.side if scored else None,
            "vcdr": vcdr,
            "risk": eye.risk,
            "suggestion": eye.suggestion,
        }

    def read(self, grader, stage, eyes):
        sensitivity, specificity = self.skill[grader]
        read = Read(grader, stage, [], [])
        for eye in eyes:
            if not eye.photographed or self.chance(0.92 if eye.spoilt else 0.002):
                impression = "ungradable"
            else:
                impression = (
                    "refer" if self.chance(sensitivity if eye.suspect else 1 - specificity) else "no_refer"
                )
            swayed = eye.suggestion and impression != "ungradable" and self.chance(SWAYED)
            read.impressions.append(impression)
            read.verdicts.append(eye.suggestion if swayed else impression)
        return read

    def read_twice(self, visit):
        """Whether or not the protocol asks for it, so that the truth is known."""
        one, other = self.random.sample(list(SKILL), 2)
        reads = [self.read(one, "primary", visit.eyes), self.read(other, "secondary", visit.eyes)]
        if reads[0].verdicts != reads[1].verdicts:
            reads.append(self.read(self.random.choice(list(SENIORS)), "arbitration", visit.eyes))
        first, second, last = reads[0], reads[1], reads[-1]
        for n, eye in enumerate(visit.eyes):
            if eye.photographed:
                outcome = last.verdicts[n]
                self.truth.pairs.append((first.verdicts[n], second.verdicts[n]))
                self.truth.grades += [(read.grader, read.verdicts[n], outcome) for read in (first, second)]
                if eye.suggestion:
                    self.truth.scores.append(
                        (visit.model, eye.risk, eye.suggestion, first.impressions[n], outcome)
                    )
        return reads

    def grade(self, visit):
        """Takes the study as far along the pathway as it has got by today. Returns any outcome, and when."""
        plan, reads = self.plan, self.read_twice(visit)
        doubtful = any(eye.photographed and eye.suggestion != "no_refer" for eye in visit.eyes)
        low_risk = not doubtful and all(eye.risk and eye.risk < TRIAGE_RISK for eye in visit.eyes)
        triaged, sampled = plan.protocol == "triage" and low_risk, self.chance(plan.sample_rate)
        passed = not doubtful and {*reads[0].impressions, *reads[0].verdicts} == {"no_refer"}
        second_chance = 0 if plan.protocol == "single" else plan.sample_rate if triaged or passed else 1
        if passed and not triaged and "refer" in reads[-1].verdicts:
            self.truth.misses += 1
        if not (second_chance == 1 or (second_chance and sampled)):
            reads = [] if triaged else reads[:1]

        grading_id, at, grade_id, given = next(self.writer.ids["gradings"]), visit.received, None, 0
        for read in reads:
            then = at + timedelta(days=self.random.expovariate(1 / plan.mean_wait_days))
            if then > self.end or self.chance(plan.stuck):
                break
            at, given, grade_id = then, given + 1, self.add_grade(visit, grading_id, read, then)
        closed, began, due = given == len(reads), stamp(visit.received), visit.received + DEADLINE
        outcome = (outcome_of(reads[-1].verdicts) if reads else "no_refer") if closed else None
        if closed or due < now():
            self.truth.in_time[closed and at <= due] += 1

        self.add("rounds", began, study_id=visit.id, number=1, placement_ids=str(visit.placement_ids))
        self.add(
            "gradings",
            began,
            id=grading_id,
            study_id=visit.id,
            round_number=1,
            analysis_ids=str(visit.analysis_ids),
            protocol=plan.protocol,
            model_first=False,
            stage="closed" if closed else reads[given].stage,
            waits=not closed,
            closed_at=stamp(at) if closed else None,
            doubtful=doubtful or any("refer" in read.impressions for read in reads[:given]),
            sample_rate=plan.sample_rate,
            sampled=sampled,
            first_chance=plan.sample_rate if triaged else 1,
            second_chance=second_chance if given or closed else None,
            urgent=False,
            due_at=stamp(due),
            turn_at=stamp(visit.received - timedelta(days=2) * max(eye.risk or 0 for eye in visit.eyes)),
        )
        if closed:
            basis = reads[-1].stage if reads else "model"
            ids = {"grading_id": grading_id, "study_id": visit.id, "grade_id": grade_id}
            said = {
                "reasons": json.dumps(["glaucoma"] * (outcome == "refer")),
                "pins": json.dumps(visit.pins),
            }
            self.add("decisions", stamp(at), **ids, **said, basis=basis, outcome=outcome)
        return outcome, at

    def add_grade(self, visit, grading_id, read, ended):
        seconds = round(self.random.lognormvariate(2.6 if read.grader == POOR_GRADER else 3.5, 0.45), 2)
        at, began = stamp(ended), stamp(ended - timedelta(seconds=seconds))
        both = {
            "grading_id": grading_id,
            "study_id": visit.id,
            "grader_id": self.users[read.grader],
            "stage": read.stage,
            "assisted": False,
            "impression_seconds": round(0.7 * seconds, 2),
        }
        impression = '{"R": "%s", "L": "%s"}' % tuple(read.impressions)  # noqa: UP031
        review_id = self.add(
            "reviews", began, **both, state="graded", ended_at=at, model_first=False, impression=impression
        )
        outcome = outcome_of(read.verdicts)
        findings = '["disc_haemorrhage"]' if outcome == "refer" and self.chance(0.01) else None
        grade_id = self.add(
            "grades",
            at,
            **both,
            review_id=review_id,
            outcome=outcome,
            analysis_ids=str(visit.analysis_ids),
            seconds=seconds,
        )
        for eye, first, verdict in zip(visit.eyes, read.impressions, read.verdicts, strict=True):
            self.add(
                "eye_grades",
                at,
                grade_id=grade_id,
                eye=eye.side,
                impression=first,
                verdict=verdict,
                reason=None if verdict != "ungradable" else "blurred" if eye.photographed else "missing",
                findings=(verdict == "refer" and findings) or "[]",
            )
        if findings:
            settled = ended + timedelta(days=2) < self.end
            self.add(
                "flags",
                at,
                study_id=visit.id,
                review_id=review_id,
                causes=findings,
                urgent=False,
                settled_at=stamp(ended + timedelta(days=2)) if settled else None,
                settled_by_id=self.users["senior-1"] if settled else None,
                action="Seen." if settled else None,
            )
        return grade_id


def outcome_of(verdicts):
    return "refer" if "refer" in verdicts else "ungradable" if "ungradable" in verdicts else "no_refer"


def stamp(moment):
    return moment.isoformat(" ", "microseconds")[:26]


@cache
def _templates(eye):
    """A reading with no disc, one with a disc, and an assessment, as JSON with gaps for what varies.

    Real outlines are so long that PostgreSQL keeps them apart from their row, so these are short.
    """

    def ring(radius, y):
        angles = (n * math.pi / 4 for n in range(8))
        return [(round(300 + radius * math.cos(a)), round(y + radius * math.sin(a))) for a in angles]

    outlines = Outlines(disc=ring(50, 350), cup=ring(20, 345))
    disc = Disc(outlines=outlines, seen_eye=eye, seen_eye_confidence=1, appearance=0, ssgl_vcdr=0.4)
    reading = Reading(model="%s", width=700, height=700, quality=-7, disc=disc, reason=None)
    assessment = assess(Bundle.load().fitted, reading, eye).model_dump(mode="json")
    assessment |= {"risk": -7.0, "suggestion": "%s", "band": None, "flags": []}
    assessment["profile"]["vcdr"] = -7.0
    blank = reading.model_copy(update={"disc": None, "reason": "No disc."})
    texts = (blank.model_dump_json(), reading.model_dump_json(), json.dumps(assessment, separators=",:"))
    return [text.replace(":-7.0,", ":%r,") for text in texts]
