"""Managing sources."""

from apiflask import APIBlueprint

from rimscreen.accounts.permissions import may_administer
from rimscreen.intake import sources
from rimscreen.intake.sources import NewSource, SourceChange
from rimscreen.views import sources as views
from rimscreen.views.receipts import LinePaging
from rimscreen.views.sources import SourceReceipt, Sources, SourceTest, SourceView
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("sources_api", __name__, tag="Sources")


@blueprint.get("/sources")
@blueprint.output(Sources)
@requires(may_administer)
def list_sources() -> Sources:
    """List the sources, the callers that were refused, and the DICOM listeners."""
    return views.present_sources(current.reader())


@blueprint.post("/sources")
@blueprint.input(NewSource, arg_name="new")
@blueprint.output(SourceView, status_code=201)
@requires(may_administer)
def add_source(new: NewSource) -> SourceView:
    """Let a camera or an archive send DICOM."""
    with current.transaction() as db:
        return views.present_source(sources.add_source(db, current.user(), new))


@blueprint.get("/sources/<id:source_id>")
@blueprint.output(SourceView)
@requires(may_administer)
def get_source(source_id: int) -> SourceView:
    """Get a source, and when it was last heard from."""
    return views.present_source(sources.get_source(current.reader(), source_id))


@blueprint.post("/sources/<id:source_id>")
@blueprint.input(SourceChange, arg_name="change")
@blueprint.output(SourceView)
@requires(may_administer)
def change_source(source_id: int, change: SourceChange) -> SourceView:
    """Change a source, or switch it off or on."""
    with current.transaction() as db:
        return views.present_source(sources.change_source(db, current.user(), source_id, change))


@blueprint.post("/sources/<id:source_id>/test")
@blueprint.output(SourceTest)
@requires(may_administer)
def try_source(source_id: int) -> SourceTest:
    """Check that a source's files can be taken, and say how its last call went."""
    return views.try_source(current.reader(), source_id, ready=current.findings().ready)


@blueprint.get("/sources/<id:source_id>/receipt")
@blueprint.input(LinePaging, location="query", arg_name="paging")
@blueprint.output(SourceReceipt)
@requires(may_administer)
def get_receipt(source_id: int, paging: LinePaging) -> SourceReceipt:
    """List what a source has sent, in all its batches."""
    return views.view_source_receipt(current.programme(), current.user(), source_id, paging)
