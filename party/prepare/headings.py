"""What a heading says of its column, in the languages that exports are most often in.

A heading that is not known here says nothing, and its column is then judged by its values and given no role.
"""

import re
import unicodedata
from dataclasses import dataclass


def _words(listed: str) -> re.Pattern[str]:
    """Matches any of the whole words. A * stands for the rest of a word."""
    return re.compile(rf"\b({'|'.join(listed.split()).replace('*', '[a-z]*').replace('_', ' ?')})\b")


_NUMBERED = "ids? no nr nbr num number nummer numero n key kennung identifier identifiant identificador ref code"
_PERSONS = (
    "pat pt patient patienten paciente paziente pacjenta? patiente person persona personen subject subj participant "
    "member client cliente beneficiary bene versicherten medical_record"
)
_OWN_NUMBERS = "mrn ssn nhs chi pid uniquepid usubjid empi ipp nip nir nhc dni nif cpf bsn cpr pesel hetu kvnr ahv"
_OF_PERSON = re.compile(
    "(unique|source|de|del|du|do|{0})*({1}|{2})(source|value|{0})*".format(
        *(listed.replace("_", "").replace(" ", "|") for listed in (_NUMBERED, _PERSONS, _OWN_NUMBERS))
    )
)
_OF_VISIT = _words(
    "*visit* *encounter* enc *stay* *admission* hadm episod* fall* aufenthalt* besuch* sejour* venue ricovero ingreso "
    "opname* claim* order* event* occurrence exposure sample specimen accession csn row line index"
)
_OF_OTHERS = _words(
    "provider* doctor* physician* surgeon* nurse* clinician* *arzt* medecin* medico* hospital* ward* site* clinic* "
    "klinik* station* organi[sz]ation* payer* facility* location* practice* department* unit* bed* room*"
)
_NUMBER = _words(
    f"{_OWN_NUMBERS} ids? uuid guid npi nbr key identifi* *nummer (?!inr)*nr [a-z]+\\s(no|num|number) "
    "*(patient|person|subject|member|record|stay|visit|encounter|hospital|ward|case|fall)_(id|no|num|number)"
)
_PERSONAL = _words(
    "name names *(sur|first|last|full|given|family|maiden|nach|vor|zu|familien|geburts|patient|patienten)name nom "
    "prenom nombre apellidos? nome cognome *naam *namn *navn nazwisko imie maiden initials phone tel telefo* "
    "telephone mobile fax e_mail address adres* anschrift direccion street strasse rue calle url ip iban passport "
    "serial licen[cs]e drivers account notes? comments? bemerkung* photo lat lon latitude longitude doctor "
    "physician surgeon nurse clinician *arzt medecin medico by"
)
_AGE = _words("age alter edad eta idade leeftijd wiek alder")
_BIRTH = _words("dob yob born *birth* geb geburt* *naissance *nacimiento *nascita *nascimento geboorte* urodzenia")
_YEAR = _words("*year* yr yob *jahr annee ano anno *jaar rok")
_DATE = _words("*date* *datum* fecha data dt day tag time* admitted discharged start end stop visit")
_PART_OF_DATE = re.compile(r"\b(month|monat|mois|mes|week)\b|monat\b|^day of|\bday$")
_POSTCODE = _words("zip* post(al)?_code postal plz postleitzahl cap cep")
_CODED = _words(
    "sex sexe sexo sesso geschlecht geslacht plec *gender* race *ethnic* *marital* familienstand language sprache "
    "langue idioma city town state county country region wohnort ort land bundesland ville ciudad nationalit*"
)
_MEASURED = _words("*education* *height* groesse taille altura")
_SENSITIVE = _words(
    "*diagnos* diagnoz* icd* *dx *disease* *condition* *procedure* prozedur* *medicat* medicament* "
    "medikament* *drug* *outcome* "
    "*status* *income* *salary* einkommen krankheit* maladie* enfermedad*"
)
_CODE = _words("concept code codes codigo type category flag kind class group status *diagnos* icd* *dx")


@dataclass(frozen=True)
class Heading:
    """`words` is the heading in lower case, without accents, and with a space between words."""

    words: str

    @classmethod
    def of(cls, heading: str) -> "Heading":
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", heading).casefold()
        plain = "".join(char for char in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(char))
        return cls(re.sub(r"[\W_]+", " ", plain).strip())

    def _has(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self.words))

    @property
    def role(self) -> str | None:
        if any(map(self._has, (_AGE, _POSTCODE, _CODED, _MEASURED))) or self.is_birth:
            return "quasi"
        return "sensitive" if self._has(_SENSITIVE) else None

    @property
    def is_person(self) -> bool:
        """It names a person and nothing else, as `PATIENT` and `Pat-Nr` do, and `patient_type` does not."""
        squashed = self.words.replace(" ", "")
        return len(squashed) < 40 and squashed != "pt" and bool(_OF_PERSON.fullmatch(squashed))

    @property
    def is_id(self) -> bool:
        """It numbers persons, visits or the like. A vocabulary's codes, such as `gender_concept_id`, do not."""
        return self.is_person or (self._has(_NUMBER) and "concept" not in self.words)

    @property
    def is_visit(self) -> bool:
        return self._has(_OF_VISIT)

    @property
    def is_of_others(self) -> bool:
        """It is about staff or places, which many patients share."""
        return self._has(_OF_OTHERS) and not self.is_visit and not re.search(r"hospital (no|num)", self.words)

    @property
    def is_personal(self) -> bool:
        """It holds names, addresses or free text."""
        return self._has(_PERSONAL)

    @property
    def is_age(self) -> bool:
        return self._has(_AGE)

    @property
    def is_birth(self) -> bool:
        """It says when someone was born."""
        return self._has(_BIRTH) and not re.search(r"place|ort\b|lieu|lugar|country|weight|gewicht|sex", self.words)

    @property
    def is_year(self) -> bool:
        return self._has(_YEAR)

    @property
    def is_date(self) -> bool:
        return self._has(_DATE)

    @property
    def is_part_of_date(self) -> bool:
        return self._has(_PART_OF_DATE) and not re.search(r"birth ?day", self.words)

    @property
    def is_postcode(self) -> bool:
        return self._has(_POSTCODE)

    @property
    def is_coded(self) -> bool:
        """Its numbers name things, and measure nothing."""
        return not self.is_age and (self._has(_CODED) or self._has(_CODE) or self.is_postcode or self.is_id)
