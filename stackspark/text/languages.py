"""What we know of each language: its code, and the stop words that carry sentiment."""

from collections.abc import Iterable

from stackspark.settings.text import TextSettings

# ISO 639-1 code; then the words of negation and contrast, which stop lists hold but sentiment needs.
_LANGUAGES = {
    "danish": ("da", "ikke ingen intet aldrig nej men uden"),
    "dutch": ("nl", "niet geen niets nooit nee maar zonder"),
    "english": ("en", "not no nor never cannot but against"),
    "finnish": ("fi", "ei en et emme ette eivät mutta vaan"),
    "french": ("fr", "ne n pas non ni jamais rien mais sans"),
    "german": ("de", "nicht nichts kein keine keinem keinen keiner keines nie nein aber sondern ohne"),
    "hungarian": ("hu", "nem ne sem nincs semmi de hanem nélkül"),
    "italian": ("it", "non no né mai ma contro senza"),
    "norwegian": ("nb", "ikke ikkje ingen ingi inkje aldri nei men uten"),
    "portuguese": ("pt", "não nem nunca nada mas sem"),
    "russian": ("ru", "не нет ни никогда ничего нельзя но без хорошо лучше"),
    "spanish": ("es", "no ni nunca nada pero contra sin"),
    "swedish": ("sv", "inte icke ej ingen aldrig nej men utan"),
    "turkish": ("tr", "değil yok hiç ne ama"),
}


def language_code(language: str) -> str:
    return _LANGUAGES[language][0]


def choose_stop_words(full_list: Iterable[str], settings: TextSettings) -> list[str]:
    """The words of a language's `full_list` that these settings drop."""
    if settings.stop_words == "drop_with_negations":
        return sorted(full_list)
    negations = _LANGUAGES[settings.language][1].split()
    return sorted(word for word in full_list if word not in negations and not word.endswith("n't"))
