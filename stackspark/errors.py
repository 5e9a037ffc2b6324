"""Errors that a user can put right. Each message names the cause and the remedy, on one line."""


class StackSparkError(Exception):
    """The base of every error that the command line prints without a stack trace."""


class SettingsError(StackSparkError, ValueError):
    """A setting, preset or option is unknown or out of range."""


class InputError(StackSparkError, ValueError):
    """The reviews cannot be read, or cannot be learnt from."""


class OutputError(StackSparkError, OSError):
    """A result cannot be written where it was asked for."""


class ModelError(StackSparkError, ValueError):
    """A saved model is missing, damaged or too new."""


class SetupError(StackSparkError, RuntimeError):
    """Java, Spark or a dependency is missing or unsuitable."""


def first_line(error: BaseException) -> str:
    """What another library's error says, without its trace."""
    return (str(getattr(error, "java_exception", error)).strip() or type(error).__name__).splitlines()[0]
