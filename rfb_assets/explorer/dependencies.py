"""The FastAPI dependencies of the explorer's routes, and the decorator that gives a view its query session."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Protocol

from fastapi import Depends
from starlette.requests import Request
from starlette.responses import Response

from rfb_assets.explorer.request_context import RELEASE_PARAMETER, RequestContext
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.session import QuerySession
from rfb_assets.storage.catalog import Release

type View = Callable[[QuerySession, RequestContext], Response]


class QueryRunner(Protocol):
    """A callable that runs `function` with a session. With `quick`, the call does not queue behind scans."""

    def __call__[T](self, function: Callable[[QuerySession], T], /, *, quick: bool = False) -> Awaitable[T]: ...


# The dependencies are coroutines because FastAPI would run a plain function in a worker thread.
async def get_request_context(request: Request) -> RequestContext:
    """Return the context of `request`, without the empty parameters that a form sends for its blank fields."""
    query = {name: [value for value in request.query_params.getlist(name) if value] for name in request.query_params}
    return RequestContext(request.url.path, {name: values for name, values in query.items() if values})


async def get_query_runner(request: Request) -> QueryRunner:
    return request.app.state.execute_query  # type: ignore[no-any-return]


ContextDependency = Annotated[RequestContext, Depends(get_request_context)]
RunnerDependency = Annotated[QueryRunner, Depends(get_query_runner)]


def run_in_session(*, quick: bool = False) -> Callable[[View], Callable[..., Awaitable[Response]]]:
    """Return a decorator that turns a view into an endpoint. With `quick`, the view does not queue behind scans.

    The session cannot be a dependency: the executor opens it in a worker thread, and may retry with a new session.
    """

    def create_endpoint(view: View) -> Callable[..., Awaitable[Response]]:
        async def handle_request(context: ContextDependency, execute_query: RunnerDependency) -> Response:
            return await execute_query(lambda session: _call_view(view, session, context), quick=quick)

        return handle_request

    return create_endpoint


def get_page_release(session: QuerySession, context: RequestContext) -> Release:
    """Return the release of the parameter `month`, or the session's if that parameter names no released month."""
    months = session.gold.catalog.months if "month" in context.query else {}
    return next((release for month, release in months.items() if [month] == context.query["month"]), session.release)


def _call_view(view: View, session: QuerySession, context: RequestContext) -> Response:
    """Call `view`, unless the URL (such as a download link) names a release that is no longer current."""
    release_id = get_page_release(session, context).id
    if (page_release := context.get_parameter(RELEASE_PARAMETER)) and page_release != release_id:
        message = f"The page showed release {page_release[:40]}, but the current release is {release_id}."
        raise AnswerError(Code.INVALID, message, RELEASE_PARAMETER)
    return view(session, context)
