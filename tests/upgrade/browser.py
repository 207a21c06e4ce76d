"""An HTTP client for the console's pages and forms."""

import html
import re

import httpx2


class Browser(httpx2.Client):
    def __init__(self, hub, cookies=None):
        super().__init__(base_url=hub.url, cookies=cookies, follow_redirects=True, timeout=60, trust_env=False)

    def get_text(self, url):
        return html.unescape(self.get(url).raise_for_status().text)

    def submit_form(self, url, /, **fields):
        """POST `fields` to `url` with a CSRF token, and return the final response."""
        if "caucus_csrf" not in self.cookies:
            self.get("/accounts/login/")
        return self.post(url, data={"csrfmiddlewaretoken": self.cookies["caucus_csrf"], **fields}).raise_for_status()

    def get_username(self):
        """Return the signed-in user's name, or None."""
        match = re.search(r"You are ([\w@.+-]+?)[,.] ", self.get_text("/accounts/"))
        return match and match[1]

    def get_admin_cells(self):
        """Return the text of every cell in every admin list. Their URLs follow model names, so they are crawled."""
        urls = set(re.findall(r'href="(/admin/\w+/\w+/)"', self.get_text("/admin/")))
        pattern = re.compile(r'<t[dh] class="field-[^>]*>(.*?)</t[dh]>', re.DOTALL)
        return {re.sub(r"<[^>]+>", "", cell).strip() for url in urls for cell in pattern.findall(self.get_text(url))}
