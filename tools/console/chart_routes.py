"""The addresses of charts and of downloaded measurements."""

from starlette.routing import Route

from gearwarden.tools.console import exports, machine_charts

ROUTES = [
    Route("/machine/charts", machine_charts.charts),
    Route("/machine/trends.csv", exports.trends),
    Route("/machine/waveform", exports.capture),
    Route("/machine/waveform", machine_charts.waveform, methods=["POST"]),
]
