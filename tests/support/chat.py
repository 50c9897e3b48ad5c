"""The chat panel in a browser, found by the labels that a screen reader would read."""


class ChatPanel:
    def __init__(self, scope):
        self.node = scope.get_by_role("region", name="CodeGem chat")
        self.box = self.node.get_by_label("Message to CodeGem")
        self.log = self.node.get_by_role("log")
        self.entries = self.log.get_by_role("article")

    @classmethod
    def docked(cls, lab):
        lab.command("codegem:chat")
        return cls(lab.page.locator("#codegem-sidebar")).ready()

    def ready(self):
        self.node.locator(".cg-mode", has_text="a").wait_for()  # every mode's name has one
        self.button("Send").wait_for()
        return self

    def button(self, name):
        return self.node.get_by_role("button", name=name, exact=True)

    def picker(self, name):
        return self.node.get_by_role("combobox", name=name, exact=True)

    def pick(self, name, option):
        self.picker(name).click()
        self.node.get_by_role("option").filter(has_text=option).click()

    def send(self, text):
        self.button("Send").wait_for()
        self.box.fill(text)
        self.box.press("Enter")

    def ask(self, text, answer):
        """Send `text`, and wait until the turn has ended with `answer` in it."""
        self.send(text)
        self.entries.last.filter(has_text=answer).wait_for()
        self.button("Send").wait_for()


def kernel_env(fake, **settings):
    """The variables that point a kernel at a fake model server."""
    return {
        f"CODEGEM_{name.upper()}": value
        for name, value in (fake.settings | {"mode": "ask"} | settings).items()
    }
