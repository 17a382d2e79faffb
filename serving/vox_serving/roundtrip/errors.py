"""The three ways in which a case ends without a transcript."""


class CannotJudgeError(Exception):
    """The run can't go on, and that says nothing of the speech."""


class NoServerError(CannotJudgeError):
    """Nothing answers, though it may have earlier in the run."""


class RefusedError(Exception):
    """The case can't be done here, and is skipped."""


class BrokenReplyError(Exception):
    """The server took the case, and failed it."""
