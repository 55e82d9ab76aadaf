"""What a site's officer can see and decide, as data. It works on the site's folder alone, and prints nothing."""

from fedanon.core.members.home import Home
from fedanon.party.officer.approvals import Approvals
from fedanon.party.officer.books import Books
from fedanon.party.officer.catching_up import CatchingUp
from fedanon.party.officer.overrides import Overrides
from fedanon.party.officer.proposals import Proposals
from fedanon.party.officer.retiring import Retiring
from fedanon.party.officer.turnover import Turnovers
from fedanon.party.officer.withdrawals import Withdrawals


class Officer:
    """`name` goes into the audit log with each decision."""

    def __init__(self, home: Home, name: str) -> None:
        self.books = Books(home, name)
        self.name, self.site, self.audit = name, self.books.site, self.books.audit
        self.approvals = Approvals(self.books)
        self.overrides = Overrides(self.books, self.approvals)
        self.proposals = Proposals(self.books)
        self.turnovers = Turnovers(self.books)
        self.withdrawals = Withdrawals(self.books)
        self.catching_up = CatchingUp(self.books)
        self.retiring = Retiring(self.books, self.approvals)
