"""What a heading says of its column, in the languages that exports are most often in.

A heading that is not known here says nothing, and its column is then judged by its values and given no role.
"""

import re
import unicodedata


def _words(listed: str) -> re.Pattern[str]:
    """Matches any of the whole words. A * stands for the rest of a word."""
    return re.compile(rf"\b({'|'.join(listed.split()).replace('*', '[a-z]*').replace('_', ' ?')})\b")


_NUMBERED = "ids? no nr nbr num number nummer numero n key kennung identifier identifiant identificador ref code"
_PERSONS = (
    "pat pt patient patienten paciente paziente pacjenta? patiente person persona personen subject subj participant "
    "member client cliente beneficiary bene versicherten medical_record"
)
_OWN_NUMBERS = "mrn ssn nhs chi pid uniquepid usubjid empi ipp nip nir nhc dni nif cpf bsn cpr pesel hetu kvnr ahv"
_OWN_NUMBERS += " seqn eid hhidpn dupersid respid"  # those of well-known surveys and cohorts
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
_AGE = _words("age ridageyr alter edad eta idade leeftijd wiek alder")
_BIRTH = _words("dob yob born *birth* geb geburt* *naissance *nacimiento *nascita *nascimento geboorte* urodzenia")
_YEAR = _words("*year* yr yob *jahr annee ano anno *jaar rok")
_DATE = _words("*date* *datum* fecha data dt day tag time* admitted discharged start end stop visit")
_PART_OF_DATE = re.compile(r"\b(month|monat|mois|mes|week)\b|monat\b|^day of|\bday$")
_POSTCODE = _words("zip* post(al)?_code postal plz postleitzahl cap cep")
_CODED = _words(
    "sex sexe sexo sesso geschlecht geslacht plec *gender* race *ethnic* *marital* familienstand language sprache "
    "langue idioma city town state county country region wohnort ort land bundesland ville ciudad nationalit* "
    "riagendr ridreth*"
)
_MEASURED = _words("*education* *height* groesse taille altura")
_SENSITIVE = _words(
    "*diagnos* diagnoz* icd* *dx *disease* *condition* *procedure* prozedur* *medicat* medicament* "
    "medikament* *drug* *outcome* "
    "*status* *income* *salary* einkommen krankheit* maladie* enfermedad*"
)
_CODE = _words("concept code codes codigo type category flag kind class group status *diagnos* icd* *dx")


class Heading:
    """`words` is the heading in lower case, without accents, and with a space between words."""

    def __init__(self, heading: str) -> None:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", heading).casefold()
        plain = "".join(char for char in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(char))
        self.words = re.sub(r"[\W_]+", " ", plain).strip()
        has, squashed = self._has, self.words.replace(" ", "")

        # It names a person and nothing else, as `PATIENT` and `Pat-Nr` do, and `patient_type` does not.
        self.is_person = len(squashed) < 40 and squashed != "pt" and bool(_OF_PERSON.fullmatch(squashed))
        # It numbers persons, visits or the like. A vocabulary's codes, such as `gender_concept_id`, do not.
        self.is_id = self.is_person or (has(_NUMBER) and not has("concept"))
        self.is_visit = has(_OF_VISIT)
        # It is about staff or places, which many patients share.
        self.is_of_others = has(_OF_OTHERS) and not self.is_visit and not has("hospital (no|num)")
        self.is_personal = has(_PERSONAL)  # names, addresses or free text

        self.is_age, self.is_year, self.is_date = has(_AGE), has(_YEAR), has(_DATE)
        self.is_birth = has(_BIRTH) and not has(r"place|ort\b|lieu|lugar|country|weight|gewicht|sex")
        self.is_part_of_date = has(_PART_OF_DATE) and not has("birth ?day")
        self.is_postcode = has(_POSTCODE)
        # Its numbers name things, and measure nothing.
        self.is_coded = not self.is_age and (has(_CODED) or has(_CODE) or self.is_postcode or self.is_id)

        is_quasi = self.is_age or self.is_birth or self.is_postcode or has(_CODED) or has(_MEASURED)
        self.role = "quasi" if is_quasi else "sensitive" if has(_SENSITIVE) else None

    def _has(self, pattern: str | re.Pattern[str]) -> bool:
        return bool(re.search(pattern, self.words))
