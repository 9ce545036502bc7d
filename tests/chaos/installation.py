"""One installation of the bot: its folders, its settings, and a view of its database."""

import json
import sqlite3
from contextlib import closing

from core.engine.workspace import folder_name
from tests.support.harness import PATH, git
from tests.support.telegram import OWNER


class Installation:
    def __init__(self, root, telegram, agent, chats):
        self.root, self.telegram, self.agent = root, telegram, agent
        self.chats = [OWNER + number for number in range(chats)]
        self.schedule_chat = OWNER + chats
        self.home, self.workspace, self.vault = root / "home", root / "workspace", root / "vault"
        self.project, self.orders, self.log = root / "shop", root / "orders.jsonl", root / "bot.log"
        for folder in (self.home, self.project, self.vault / "Needs_Action", root / "user", root / "tools/bin"):
            folder.mkdir(parents=True)
        git(self.project, "init", "--quiet")
        git(self.project, "commit", "--quiet", "--allow-empty", "--message=Open the shop")
        self.orders.touch()
        command = json.dumps(f"cat >> {self.orders}; sleep 0.1")
        action = "[actions.{}]\ndescription = 'Place an order'\ncommand = {}\nsafe = {}\n".format
        (self.home / "actions.toml").write_text(action("post", command, "true") + action("pay", command, "false"))
        (self.vault / "ralph_loop_config.json").write_text('{"interval_minutes": 0.03}')
        (claude := root / "tools/bin/claude").write_text(agent.claude)
        claude.chmod(0o755)
        ids = ",".join(map(str, [*self.chats, self.schedule_chat]))
        self.env = {
            "PATH": f"{claude.parent}:{PATH}",
            "HOME": str(root / "user"),
            "TELEGRAM_BOT_TOKEN": telegram.token,
            "TELEGRAM_API_URL": telegram.url,
            "ANTHROPIC_API_KEY": "dummy",
            "RALPH_HOME": str(self.home),
            "RALPH_WORKSPACE": str(self.workspace),
            "RALPH_VAULT": str(self.vault),
            "RALPH_PROJECTS": f"shop={self.project}",
            "RALPH_AGENT": "command",
            "RALPH_AGENT_COMMAND": agent.command,
            **dict.fromkeys(("RALPH_ALLOWED_USERS", "RALPH_ACTION_USERS", "RALPH_PROJECT_USERS"), ids),
        }

    def rows(self, sql):
        """Read-only, so that it is the bot that has to recover the write-ahead log. Empty until there is a table."""
        if not (path := self.home / "ralph.db").exists():
            return []
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)) as connection:
            try:
                return connection.execute(sql).fetchall()
            except sqlite3.OperationalError as error:
                if "no such table" not in str(error):
                    raise
                return []

    def loops(self):
        return [json.loads(snapshot) for (snapshot,) in self.rows("SELECT snapshot FROM loops ORDER BY seq")]

    def task_loops(self):
        """The loops that a message or a vault file started."""
        return [loop for loop in self.loops() if loop["chat"] != str(self.schedule_chat)]

    def scheduled_runs(self):
        return [loop for loop in self.loops() if loop["chat"] == str(self.schedule_chat)]

    def schedules(self):
        return [json.loads(record) for (record,) in self.rows("SELECT record FROM schedules")]

    def committed(self, loop):
        """Every name that its commits added, changed or deleted."""
        return set(git(self.history(loop), "log", "--name-only", "--format=", "HEAD").split())

    def directory(self, chat):
        return self.workspace / "chats" / folder_name(str(chat))

    def history(self, loop):
        """Its git directory."""
        queue = "#".join(filter(None, [loop["chat"], loop["lane"]]))
        return self.workspace / "history" / (loop["id"] if loop["project"] else folder_name(queue))
