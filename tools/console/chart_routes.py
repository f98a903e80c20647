"""The addresses of charts and of downloaded measurements."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gearwarden.tools.charts.page import chart_script
from gearwarden.tools.console import exports, machine_charts


def _script(request: Request) -> Response:
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(chart_script(), 200, headers, "text/javascript")


ROUTES = [
    Route("/static/{edition}/charts.js", _script),
    Route("/summary", exports.summary),
    Route("/machine/charts", machine_charts.charts),
    Route("/machine/trends.csv", exports.trends),
    Route("/machine/waveform", exports.capture),
    Route("/machine/waveform", machine_charts.waveform, methods=["POST"]),
]
