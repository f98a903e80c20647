"""Many gateways, each with its own connection, against a real broker, console and browser."""

import queue
import random
import resource
import selectors
import statistics
import threading
import time
from collections import deque
from contextlib import closing

import psutil

from gearwarden.agent.protocol.mqtt import MqttSettings, make_client
from gearwarden.tools.console.database import DAY, Database
from gearwarden.tools.console.ingest import Ingest
from support.broker import Broker, wait_for
from support.browser import chromium, clean_page
from support.fleet import PERIODS, Reporter, console_process, delivered

DRAIN_RATE = MqttSettings("mqtt://127.0.0.1").drain_rate
PATIENCE = 900

# The browser's clock is this computer's. A frame callback runs as the change is about to show.
SHOWN_AT = """([selector, words]) => void (window.shown = new Promise((done) => {
  const says = (element) => element.textContent.includes(words);
  const look = () => [...document.querySelectorAll(selector)].some(says)
    ? done(Date.now() / 1000) : requestAnimationFrame(look);
  look();
}))"""
DRAWN_AT = """() => new Promise((done) => {
  const look = () => document.querySelector("[data-charts]")?.drawnStamp === undefined
    ? setTimeout(look, 10) : requestAnimationFrame(() => done(performance.now() / 1000));
  look();
})"""


class Crowd(threading.Thread):
    """One paho client for each gateway, all served by this thread."""

    def __init__(self, broker, reporters):
        super().__init__(daemon=True)
        self.sent = self.accepted = 0
        self._orders, self._backlogs, self._stopping = queue.SimpleQueue(), {}, False
        self._selector, self._clients = selectors.DefaultSelector(), {}
        for reporter in reporters:
            client = make_client(broker.settings(keepalive=3600), reporter.device)
            topic, will, _ = reporter.status("lost")
            client.will_set(topic, will, qos=1, retain=True)
            client.on_publish = self._count
            client.reconnect()
            self._selector.register(client.socket(), selectors.EVENT_READ, client)
            self._clients[reporter.device] = client
        self.start()

    def send(self, reporter, messages, paced=False):
        self._orders.put((reporter.device, messages, paced))

    def idle(self):
        return self._orders.empty() and not self._backlogs and self.sent == self.accepted

    def close(self):
        self._stopping = True
        self.join()
        for client in self._clients.values():
            client.disconnect()

    def run(self):
        due = 0.0
        while not self._stopping:
            self._take_orders()
            if time.monotonic() >= due:
                due = time.monotonic() + 1 / DRAIN_RATE
                for device, backlog in list(self._backlogs.items()):
                    self._publish(device, backlog.popleft())
                    if not backlog:
                        del self._backlogs[device]
                    self._take_orders()
            for key, _ in self._selector.select(0.005):
                key.data.loop_read()
                key.data.loop_write()
                self._take_orders()

    def _take_orders(self):
        while not self._orders.empty():
            device, messages, paced = self._orders.get()
            if paced:
                self._backlogs[device] = deque(messages)
            else:
                for message in messages:
                    self._publish(device, message)

    def _publish(self, device, message):
        topic, payload, retain = message
        self.sent += 1
        self._clients[device].publish(topic, payload, qos=1, retain=retain)

    def _count(self, _client, _data, _mid, reason, _more):
        self.accepted += not reason.is_failure


def write_history(folder, reporter, days):
    """Trends and spectra at the default periods, through the console's own intake."""
    folder.mkdir()
    now, count = time.time(), round(days * DAY / PERIODS.trend_seconds)
    with closing(Database(folder / "history.sqlite")) as database, database.write() as db:
        ingest = Ingest(db)
        for i in range(count):
            at = now - (count - i) * PERIODS.trend_seconds
            messages = [reporter.trend(at, random.uniform(0.9, 1.1) + 3 * (i / count) ** 20)]
            if i % round(PERIODS.spectra_seconds / PERIODS.trend_seconds) == 0:
                messages.append(reporter.spectra(at))
            for message in messages:
                ingest.take(db, delivered(*message), now)
    return count


def backlog(reporter, hours):
    """What waits in an outbox: an alarm that came and went, trends, and an alarm still active."""
    count = round(hours * 3600 / PERIODS.trend_seconds)
    start = time.time() - hours * 3600
    past = [reporter.event(at=start), reporter.event("clear", at=start + 60)]
    trends = [reporter.trend(start + i * PERIODS.trend_seconds) for i in range(count)]
    spectra = [reporter.spectra(start + t) for t in range(0, round(hours * 3600), 7200)]
    active = reporter.event(alarm="sensor.a1")
    # As from an agent: the present state and alarms first. One event is sent twice.
    return [reporter.state(), active, *past, past[0], *trends, *spectra], count


def run_trial(folder, gateways, steady_seconds, backlog_hours, history_days, probes):
    """The figures, by name. Asserts that nothing was lost."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4 * gateways + 1024), most_files))
    fleet = [Reporter(f"gw-{i:04}", f"machine-{i:04}") for i in range(gateways)]
    trends = write_history(folder / "console", fleet[0], history_days)
    figures = {"gateways": gateways, "trends in the long history": trends}
    figures["the long history, MB"] = (folder / "console/history.sqlite").stat().st_size / 1e6
    with (
        Broker(folder / "broker") as broker,
        console_process(folder / "console", broker) as site,
        chromium() as browser,
        clean_page(browser) as page,
    ):
        site.wait_listening()
        process = psutil.Process(site.process.pid)
        with closing(Crowd(broker, fleet)) as crowd:
            for reporter in fleet:
                crowd.send(reporter, reporter.hello())
            described = "machines WHERE state NOT NULL AND description NOT NULL"
            wait_for(lambda: site.count(described) == gateways, "every gateway", PATIENCE)

            busy = sum(process.cpu_times()[:2])
            trends += _steady(crowd, fleet, steady_seconds)
            share = (sum(process.cpu_times()[:2]) - busy) / steady_seconds
            figures["console CPU at the default rate, % of a core"] = 100 * share
            figures |= _page_times(page, site, fleet[0], min(probes, 4))
            delays = [_alarm_delay(page, crowd, fleet[-1], f"quiet{i}") for i in range(probes)]
            figures |= _spread("alarm to page", delays)

            backlogs = [backlog(reporter, backlog_hours) for reporter in fleet]
            trends += sum(count for _, count in backlogs)
            start = time.monotonic()
            for reporter, (messages, _) in zip(fleet, backlogs, strict=True):
                crowd.send(reporter, messages, paced=True)
            delays = []
            while not delays or (site.count("trends") < trends and len(delays) < 100):
                delays.append(_alarm_delay(page, crowd, fleet[-1], f"busy{len(delays)}"))
            wait_for(lambda: crowd.idle() and site.count("trends") == trends, "the drain", PATIENCE)
            figures["backlog messages"] = sum(len(messages) for messages, _ in backlogs)
            figures["drain, s"] = time.monotonic() - start
            figures |= _spread("alarm to page during the drain", delays)
            figures["first alarm to page during the drain, s"] = delays[0]

            expected = [("sensor.a1", gateways, 0), ("vibration", gateways, gateways)]
            tally = (
                "SELECT alarm, count(*), count(ended) FROM episodes"
                " WHERE alarm IN ('sensor.a1', 'vibration') GROUP BY alarm"
            )
            wait_for(lambda: site.query(tally) == expected, "every alarm, once")
            events = "journal WHERE alarm IN ('sensor.a1', 'vibration') AND event_id NOT NULL"
            wait_for(lambda: site.count(events) == 3 * gateways, "every event, once")
            figures["alarm events sent and stored"] = site.count(events)
            figures["console memory, MB"] = process.memory_info().rss / 1e6
    return figures


def _steady(crowd, fleet, seconds):
    """Each gateway reports once a period, at its own phase."""
    start, pause = time.monotonic(), PERIODS.trend_seconds / len(fleet)
    count = int(seconds / pause)
    for i in range(count):
        reporter = fleet[i % len(fleet)]
        crowd.send(reporter, [reporter.trend(), reporter.state(), reporter.status()])
        time.sleep(max(start + (i + 1) * pause - time.monotonic(), 0))
    time.sleep(max(start + seconds - time.monotonic(), 0))
    return count


def _page_times(page, site, old, visits):
    """From the start of navigation until it is on the screen."""
    year, fleet = [], []
    for _ in range(visits):
        page.goto(site.address)
        fleet.append(page.evaluate("performance.now() / 1000"))
    for _ in range(visits):
        page.goto(site.address + old.page(range="year"))
        year.append(page.evaluate(DRAWN_AT))
        assert page.locator(".chart svg").count() == 4
    page.goto(site.address)
    with clean_page(page.context.browser) as stranger:
        stranger.goto(site.address + old.page(range="year"))
        by_link = stranger.evaluate(DRAWN_AT)
    start = time.monotonic()
    site.text(old.page("/machine/charts", range="year"))
    return {
        "a year's charts from the server, s": time.monotonic() - start,
        "year page, first visit after the fleet page, s": year[0],
        "year page, by a link in a new browser, s": by_link,
        **_spread("year page", year),
        **_spread("fleet page", fleet),
    }


def _alarm_delay(page, crowd, reporter, name):
    page.evaluate(SHOWN_AT, [".flag", f"Probe: {name} "])
    time.sleep(random.uniform(0, 0.5))
    sent = time.time()
    crowd.send(reporter, [reporter.event(severity="danger", alarm=f"probe.{name}")])
    shown = page.evaluate("window.shown")
    crowd.send(reporter, [reporter.event("clear", "danger", f"probe.{name}")])
    return shown - sent


def _spread(name, seconds):
    return {f"{name}, median s": statistics.median(seconds), f"{name}, worst s": max(seconds)}
