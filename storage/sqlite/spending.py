"""What each user has spent, and when. It outlives the loops, so forgetting one frees no allowance."""

import math

from storage.sqlite.database import Table


class Spending(Table):
    """Records and sums each user's spending, in US dollars."""

    async def add(self, user: str, usd: float, at: float) -> None:
        await self._db.write("INSERT INTO ledger (user, at, usd) VALUES (?, ?, ?)", user, at, usd)

    async def spent(self, user: str, since: float, until: float = math.inf) -> float:
        sql = "SELECT total(usd) FROM ledger WHERE user = ? AND at > ? AND at <= ?"
        return float((await self._db.row(sql, user, since, until))[0])
