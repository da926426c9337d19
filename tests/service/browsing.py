"""Forms as a browser sends them: read from their page, with their hidden fields."""

from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from threading import Barrier
from urllib.parse import urljoin, urlsplit

from werkzeug.datastructures import MultiDict


class Form:
    """The form on that page which posts to `action`, as it is drawn now. It can be sent later, and again."""

    def __init__(self, person, page, action=None):
        self.person, self.page, self.action = person, f"http://localhost{page}", action or page
        self.fields = next(
            fields
            for actions, fields in forms_in(person.page(page))
            if self.action in [urlsplit(urljoin(page, one)).path for one in actions]
        )

    def send(self, browser=None, **typed):
        """A field that is given as None is left out, like a box that is not ticked."""
        data = self.fields.to_dict(flat=False) | typed
        return (browser or self.person.browser).post(
            self.action, data=data, headers={"Referer": self.page}, follow_redirects=True
        )

    def send_at_once(self, times, **typed):
        barrier, cookie = Barrier(times), self.person.browser.get_cookie("rimscreen").value

        def send(_):
            browser = self.person.browser.application.test_client()
            browser.set_cookie("rimscreen", cookie)
            barrier.wait()
            return self.send(browser, **typed)

        with ThreadPoolExecutor(times) as pool:
            return list(pool.map(send, range(times)))


def forms_in(html):
    """The addresses and the fields of each form that posts."""
    reader = _Reader()
    reader.feed(html)
    return reader.forms


class _Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.forms, self.form, self.select = [], None, None

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        if tag == "form" and given.get("method") == "post":
            self.form = [given.get("action", "")], MultiDict()
            self.forms.append(self.form)
        if not self.form:
            return
        actions, fields = self.form
        if "formaction" in given:
            actions.append(given["formaction"])
        if tag == "input" and "name" in given:
            if given.get("type") not in ("checkbox", "radio"):
                fields.add(given["name"], given.get("value", ""))
            elif "checked" in given:
                fields.add(given["name"], given.get("value", "on"))
        elif tag == "select":
            self.select = given["name"]
        elif tag == "option" and ("selected" in given or self.select not in fields):
            fields[self.select] = given["value"]

    def handle_endtag(self, tag):
        if tag == "form":
            self.form = None


def log_in(page, installation, person, path):
    """Opens a real browser's page as that person."""
    cookie = person.browser.get_cookie("rimscreen").value
    page.context.add_cookies([{"name": "rimscreen", "value": cookie, "url": installation.url}])
    page.goto(installation.url + path)
