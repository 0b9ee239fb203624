//! Stems words with no setting: by their script, or in the Latin script by their entry's language.
//!
//! A query is too short to show its language. So an entry's stems carry its language's code, and a
//! query's word is stemmed once for each language that the scope has.

use std::{borrow::Cow, collections::HashMap, sync::LazyLock};

use frostem::{Algorithm, Stemmer};

use super::stop_words;

/// A language is judged by an entry's first so many words.
const SAMPLE: usize = 200;
/// One sign, such as the "de" of a name, is not enough to leave English.
const MIN_SIGNS: usize = 2;

/// The code, the stemmer, the telling letters and the commonest words of each language.
/// Stores number the languages in this order, so add only at the end.
#[rustfmt::skip]
const LANGUAGES: [(&str, Algorithm, &str, &str); 17] = [
    ("", Algorithm::English, "", ""),
    ("de", Algorithm::German, "äöüß", "der die das den dem des und ist sind ein eine einen nicht mit von zu im auf fur ich wir hat haben wird mein meine"),
    ("fr", Algorithm::French, "àâçéèêîôùœ", "le la les de des du un une et est sont dans pour que qui pas sur au aux avec je nous il elle ont mon mes"),
    ("es", Algorithm::Spanish, "áéíóúñ¿¡", "el la los las de del un una es son esta estan en que por para con se al mi mis yo tengo hay"),
    ("pt", Algorithm::Portuguese, "áâãçéêíóôõú", "os de da das dos um uma sao esta estao em na nas nos que para com nao ao eu meu minha foi"),
    ("it", Algorithm::Italian, "àèìòù", "il lo la gli le di del della dei delle un una sono che per con non nel nella al ho ha mio mia"),
    ("nl", Algorithm::Dutch, "ëï", "de het een en van zijn dat niet op met voor ik wij heb heeft wordt naar mijn deze"),
    ("sv", Algorithm::Swedish, "åäö", "och att det en ett ar som pa av med inte jag vi har till den min"),
    ("da", Algorithm::Danish, "åæø", "og det en et er som pa af med ikke jeg vi har til den min mig blev"),
    ("no", Algorithm::Norwegian, "åæø", "og det en et er som pa av med ikke jeg vi har til den min meg ble"),
    ("fi", Algorithm::Finnish, "äö", "ja ei oli ovat olen se etta kun mutta mina han joka myos tama"),
    ("pl", Algorithm::Polish, "ąćęłńśźż", "na sie nie jest sa ze od po dla jak oraz przez mam moj"),
    ("cs", Algorithm::Czech, "čěřšůýž", "na se je jsou ze od po pro jak byl jsem ve mam muj"),
    ("hu", Algorithm::Hungarian, "őű", "az es egy hogy nem van volt meg vagy csak ez mint"),
    ("ro", Algorithm::Romanian, "ăâîșț", "si de la cu un este sunt pe nu din care pentru"),
    ("tr", Algorithm::Turkish, "çğıöşü", "ve bir bu icin ile da de cok degil var ben olarak"),
    ("id", Algorithm::Indonesian, "", "yang dan di ini itu dengan untuk tidak dari saya kami adalah akan sudah ke"),
];

/// A set of the languages that are written in the Latin script.
#[derive(Clone, Copy, Default)]
pub(crate) struct Languages(pub(crate) u32);

impl Languages {
    pub(crate) fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Language> {
        (0..LANGUAGES.len()).filter(move |number| self.0 >> number & 1 == 1).map(Language)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Language(usize);

impl Language {
    pub(super) const ENGLISH: Self = Self(0);

    /// The language of an entry that was `written` so, and is now `folded`.
    pub(super) fn of(written: &str, folded: &str) -> Self {
        static WORDS: LazyLock<HashMap<&str, Languages>> = LazyLock::new(|| {
            let mut words = HashMap::<_, Languages>::new();
            for (number, (.., common)) in LANGUAGES.iter().enumerate() {
                common
                    .split(' ')
                    .for_each(|it| words.entry(it).or_default().add(Language(number).set()));
            }
            words
        });
        let mut signs = [0; LANGUAGES.len()];
        let words = folded.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        for word in words.take(SAMPLE).filter(|word| word.len() <= 6).map(super::fold::case) {
            signs[Self::ENGLISH.0] += usize::from(stop_words::is_english(&word));
            let languages = WORDS.get(&*word).copied().unwrap_or_default();
            languages.iter().for_each(|language| signs[language.0] += 1);
        }
        let letters = written.chars().take(10 * SAMPLE).filter(|c| ('¡'..='ɏ').contains(c));
        let letters = String::from_iter(letters.flat_map(char::to_lowercase));
        for (signs, (_, _, telling, _)) in signs.iter_mut().zip(LANGUAGES) {
            *signs += usize::from(letters.contains(|c| telling.contains(c)));
        }
        // The first of those that tie.
        let best = signs.iter().enumerate().rev().max_by_key(|&(_, signs)| signs);
        best.filter(|&(_, &signs)| signs >= MIN_SIGNS)
            .map_or(Self::ENGLISH, |(number, _)| Self(number))
    }

    pub(super) fn set(self) -> Languages {
        Languages(1 << self.0)
    }

    /// The term for `word`, which is of small ASCII letters.
    pub(super) fn term(self, word: &str) -> Cow<'_, str> {
        match LANGUAGES[self.0] {
            ("", algorithm, ..) => stem(algorithm, word),
            (code, algorithm, ..) => format!("{code}·{}", stem(algorithm, word)).into(),
        }
    }
}

/// The stem of a folded word in a script that has one main language, or else the word.
pub(super) fn by_script(word: &str) -> Cow<'_, str> {
    let algorithm = match word.chars().next() {
        Some('\u{370}'..='\u{3ff}') => Algorithm::Greek,
        Some('\u{400}'..='\u{4ff}') => Algorithm::Russian,
        Some('\u{530}'..='\u{58f}') => Algorithm::Armenian,
        Some('\u{600}'..='\u{6ff}') => Algorithm::Arabic,
        Some('\u{900}'..='\u{97f}') => Algorithm::Hindi,
        Some('\u{b80}'..='\u{bff}') => Algorithm::Tamil,
        _ => return word.into(),
    };
    stem(algorithm, word)
}

fn stem(algorithm: Algorithm, word: &str) -> Cow<'_, str> {
    let stem = Stemmer::new(algorithm).stem(word);
    if stem.is_empty() { word.into() } else { stem }
}
