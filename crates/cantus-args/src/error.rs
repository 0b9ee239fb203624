//! What the checker reports: faults, and the coercions that it made.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many characters of a model's text an error or a coercion repeats.
pub(crate) const EXCERPT_CHARS: usize = 80;

/// Arguments were refused. Its text lists the faults so that a model can mend them in one turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArgsError(Box<Faults>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Faults {
    /// Never empty.
    listed: Vec<Fault>,
    unlisted: usize,
}

impl ArgsError {
    /// An error if there is any fault.
    #[doc(hidden)]
    pub fn of(listed: Vec<Fault>, unlisted: usize) -> Result<(), Self> {
        if listed.is_empty() { Ok(()) } else { Err(Self(Box::new(Faults { listed, unlisted }))) }
    }

    #[doc(hidden)]
    pub fn syntax(expected: impl Into<String>, found: impl Into<String>) -> Self {
        Fault::new(FaultKind::Syntax, "", expected, found).into()
    }

    /// The kind of the first fault.
    pub fn kind(&self) -> FaultKind {
        self.0.listed[0].kind
    }

    /// The path of the first fault.
    pub fn path(&self) -> &str {
        &self.0.listed[0].path
    }

    /// The faults in the order of the text, with an object's missing keys after its others.
    /// There is at least one, and at most 100.
    pub fn faults(&self) -> &[Fault] {
        &self.0.listed
    }

    pub(crate) fn faults_mut(&mut self) -> &mut [Fault] {
        &mut self.0.listed
    }
}

impl From<Fault> for ArgsError {
    fn from(fault: Fault) -> Self {
        Self(Box::new(Faults { listed: vec![fault], unlisted: 0 }))
    }
}

impl fmt::Display for ArgsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Faults { listed, unlisted } = &*self.0;
        if let [only] = listed.as_slice() {
            return only.fmt(f);
        }
        write!(f, "{} faults", listed.len() + unlisted)?;
        listed.iter().try_for_each(|fault| write!(f, "\n- {fault}"))?;
        if *unlisted > 0 {
            write!(f, "\n- and {unlisted} more")?;
        }
        Ok(())
    }
}

impl std::error::Error for ArgsError {}

/// One thing that is wrong with the arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// What sort of fault it is.
    pub kind: FaultKind,
    /// Where it is, such as `ids[1]` or `order.address.zip`. Empty for the whole text.
    pub path: String,
    /// What would have been accepted, in words.
    pub expected: String,
    /// What came, cut short. Empty for a missing key.
    pub found: String,
    /// The valid key or value nearest to an unknown one.
    pub suggestion: Option<String>,
}

impl Fault {
    #[doc(hidden)]
    pub fn new(
        kind: FaultKind,
        path: impl Into<String>,
        expected: impl Into<String>,
        found: impl Into<String>,
    ) -> Self {
        let (path, expected, found) = (path.into(), expected.into(), found.into());
        Self { kind, path, expected, found, suggestion: None }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, path, expected, found, suggestion } = self;
        if !path.is_empty() {
            write!(f, "`{}`: ", path.escape_debug())?;
        }
        match kind {
            FaultKind::Missing => write!(f, "missing, expected {expected}")?,
            FaultKind::Unknown => write!(f, "unknown key, expected {expected}")?,
            _ => write!(f, "expected {expected}, got {found}")?,
        }
        suggestion.iter().try_for_each(|nearest| write!(f, "; did you mean {nearest:?}?"))
    }
}

/// The sorts of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// The input cannot be read, or is over a limit of size or nesting.
    Syntax,
    /// A required key is absent.
    Missing,
    /// A value has the wrong type, and no single lossless reading as the right one.
    Type,
    /// A value has the right type and breaks a constraint.
    Value,
    /// A key is not in the schema.
    Unknown,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Syntax => "syntax",
            Self::Missing => "missing",
            Self::Type => "type",
            Self::Value => "value",
            Self::Unknown => "unknown",
        })
    }
}

/// A value that was read as something other than what the model wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Coercion {
    /// Where it is, such as `ids[1]`. Empty for a repair of the whole text.
    pub path: String,
    /// What the model wrote, cut short.
    pub from: String,
    /// What it was read as, cut short.
    pub to: String,
}

/// The start of `text`, marked if there was more.
pub fn cut(text: &str) -> String {
    match text.char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The candidate that `word` is most likely a slip for, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = cut(word).to_lowercase();
    let closeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let likeness = strsim::normalized_damerau_levenshtein(&word, &candidate);
        // `language` for `lang` is many edits, and still plain to see.
        let nested = word.contains(&candidate) || candidate.contains(&word);
        if nested && word.len().min(candidate.len()) >= 3 { likeness.max(0.6) } else { likeness }
    };
    let scored = candidates.into_iter().map(|candidate| (closeness(candidate), candidate));
    let best = scored.filter(|(score, _)| *score >= 0.5).min_by(|a, b| b.0.total_cmp(&a.0));
    best.map(|(_, candidate)| candidate)
}
