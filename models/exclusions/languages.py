"""The default word lists of `ExclusionFinder` for languages other than English.

Each list is a comma-separated string. The false cues include negated comparators, such as "nicht
mehr als", which belong to a slot's value.
"""

_WORD_LISTS = {
    "de": {
        "cues": "ohne, kein, keine, keinen, keinem, keiner, nicht, nichts, außer, ausgenommen,"
        " weder, statt, anstatt, hasse, keine lust auf, auf keinen fall",
        "trailing_cues": "mag ich nicht, will ich nicht, möchte ich nicht, brauche ich nicht,"
        " ist nichts für mich, sind nichts für mich",
        "false_cues": "warum nicht, wieso nicht, oder nicht, nicht nur, nichts außer, nichts gegen,"
        " kein problem, keine ahnung, weiß nicht, nicht sicher, nicht vergessen, vergiss nicht,"
        " nicht mehr als, nicht weniger als, nicht später als, nicht früher als, nicht älter als,"
        " nicht länger als, nicht teurer als, nicht über, nicht unter, nicht vor",
        "fillers": "der, die, das, den, dem, ein, eine, einen, einem, einer, etwas, zu, so, sehr,"
        " viel, allzu, mit, von, aus, in, im, am, nach, für, ich, mir, will, möchte, mag, ist,"
        " sind, film, filme, bitte, mehr, schon, wieder, -",
        "conjunctions": "oder, noch, /",
        "connectives": "aber, und, sondern, doch",
        "stops": "nur, lieber, vielleicht, eher, wenn, weil, heute, danke, zeig, zeige, such",
        "description_openers": "über, in dem, wo, namens",
    },
    "es": {
        "cues": "no, sin, ni, nada, ningún, ninguna, excepto, salvo, todo menos, cosa menos, odio,"
        " en vez de, en lugar de, que no",
        "false_cues": "por qué no, o no, si no, no solo, no sólo, no sé, no importa, no me importa,"
        " no olvides, sin embargo, sin duda, no más de, no menos de, no más tarde de,"
        " no antes de, no después de",
        "fillers": "el, la, los, las, un, una, unos, unas, de, del, a, al, en, con, para, por, muy,"
        " tan, demasiado, mucho, algo, me, quiero, gusta, gustan, apetece, es, sea, tenga, ver,"
        " película, películas, comida, favor, -",
        "conjunctions": "o, u, /",
        "connectives": "pero, y, sino, aunque, que",
        "stops": "solo, sólo, mejor, quizás, si, porque, hoy, gracias, busca, muestra, dame",
        "description_openers": "sobre, donde, en la que, en el que, llamado, llamada, titulada",
    },
    "fr": {
        "cues": "sans, pas, ni, rien, aucun, aucune, sauf, hormis, excepté, déteste, à part,"
        " au lieu de, plutôt que",
        "false_cues": "pourquoi pas, ou pas, pas seulement, pas que, pas mal, rien que, sais pas,"
        " rien contre, pas de problème, oublie pas, sans doute, pas plus de, pas moins de,"
        " pas plus tard, pas avant, pas après",
        "fillers": "le, la, les, l, un, une, de, d, ', du, des, à, au, aux, en, dans, avec, pour,"
        " trop, très, si, envie, voir, film, films, cuisine, -",
        "conjunctions": "ou, /",
        "connectives": "mais, et, qui",
        "stops": "juste, seulement, plutôt, je, j, ce, s, svp, merci, aujourd, montre, trouve",
        "description_openers": "sur, où, dont, intitulé, appelé",
    },
    "it": {
        "cues": "non, senza, niente, nulla, nessun, nessuna, né, tranne, eccetto, odio, invece di,"
        " a parte",
        "false_cues": "non solo, non so, non importa, non mi dispiace, non dimenticare,"
        " nessun problema, senza dubbio, non più di, non meno di, non più tardi, non prima,"
        " non dopo, non oltre",
        "fillers": "il, lo, la, i, gli, le, l, un, uno, una, di, d, ', del, dell, della, a, al, in,"
        " con, per, da, troppo, molto, mi, voglio, piace, piacciono, è, sia, vedere, film, cucina,"
        " favore, -",
        "conjunctions": "o, oppure, /",
        "connectives": "ma, e, però, che",
        "stops": "solo, forse, piuttosto, se, perché, oggi, stasera, grazie, cerca, mostrami",
        "description_openers": "su, dove, in cui, intitolato, chiamato",
    },
    "nl": {
        "cues": "zonder, geen, niet, niets, niks, behalve, noch, haat, in plaats van, geen zin in",
        "trailing_cues": "wil ik niet, hoef ik niet, is niets voor mij, is niks voor mij",
        "false_cues": "waarom niet, waarom geen, of niet, niet alleen, niets tegen, geen probleem,"
        " geen idee, weet niet, niet zeker, vergeet niet, niet meer dan, niet minder dan,"
        " niet later dan, niet eerder dan, niet ouder dan, niet langer dan, niet duurder dan,"
        " niet boven, niet onder",
        "fillers": "de, het, een, iets, te, zo, erg, veel, al, met, van, uit, in, op, naar, voor,"
        " ik, wil, is, film, films, graag, alsjeblieft, meer, -",
        "conjunctions": "of, /",
        "connectives": "maar, en, die, dat",
        "stops": "alleen, liever, misschien, als, omdat, vandaag, vanavond, bedankt, zoek, toon",
        "description_openers": "over, waarin, waar, genaamd",
    },
    "pt": {
        "cues": "não, nao, sem, nem, nada, nenhum, nenhuma, exceto, excepto, tudo menos, odeio,"
        " coisa menos, em vez de, que não",
        "false_cues": "por que não, porque não, ou não, se não, não só, não sei, não importa,"
        " não me importo, não esqueça, sem dúvida, sem problema, não mais de, não mais que,"
        " não menos de, não antes de, não depois de",
        "fillers": "o, a, os, as, um, uma, de, do, da, dos, das, em, no, na, com, para, por, muito,"
        " tão, algo, me, quero, gosto, é, seja, tenha, ver, filme, filmes, comida, favor, -",
        "conjunctions": "ou, /",
        "connectives": "mas, e, porém, que",
        "stops": "só, apenas, talvez, se, porque, hoje, obrigado, obrigada, procure, mostre",
        "description_openers": "sobre, onde, em que, chamado, chamada",
    },
}


def get_word_lists(language: str) -> dict[str, list[str]] | None:
    """Return the lists of ``language`` by parameter name, or None if it has no built-in lists."""
    lists = _WORD_LISTS.get(language)
    return None if lists is None else {name: text.split(", ") for name, text in lists.items()}
