"""An empty Starlette route: the baseline request rate against which `rfb serve` is compared."""

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route


async def _return_empty_response(_: object) -> Response:
    return Response()


app = Starlette(routes=[Route("/api/cnpj/v1/{cnpj}", _return_empty_response)])
