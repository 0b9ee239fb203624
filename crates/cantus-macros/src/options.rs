//! The lists in `#[skill(…)]` and `#[arg(…)]`.

use proc_macro2::TokenStream;
use syn::{
    Expr, ExprLit, Ident, Lit, LitStr, Token,
    ext::IdentExt,
    parse::{Parse, ParseStream, Parser},
    punctuated::Punctuated,
};

use crate::errors::Errors;

/// Whether an option takes `= value`.
#[derive(Clone, Copy)]
pub(crate) enum Takes {
    Nothing,
    Value,
    Text,
    Either,
}

pub(crate) const SKILL: &[(&str, Takes)] = &[
    ("name", Takes::Text),
    ("description", Takes::Value),
    ("timeout", Takes::Value),
    ("idempotent", Takes::Nothing),
    ("needs_approval", Takes::Either),
    ("strict", Takes::Nothing),
    ("sequential", Takes::Nothing),
    ("polling", Takes::Nothing),
    ("effect", Takes::Nothing),
    ("read_only", Takes::Nothing),
    ("untrusted", Takes::Nothing),
];

pub(crate) const ARG: &[(&str, Takes)] = &[
    ("default", Takes::Either),
    ("min", Takes::Value),
    ("max", Takes::Value),
    ("min_length", Takes::Value),
    ("max_length", Takes::Value),
    ("pattern", Takes::Value),
    ("check", Takes::Value),
    ("name", Takes::Text),
    ("field", Takes::Value),
    ("free", Takes::Nothing),
];

pub(crate) struct Setting {
    pub(crate) key: Ident,
    pub(crate) value: Option<Expr>,
}

impl Parse for Setting {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let key = Ident::parse_any(input)?;
        let equals: Option<Token![=]> = input.parse()?;
        Ok(Self { key, value: equals.map(|_| input.parse()).transpose()? })
    }
}

/// The options that were written correctly, each at most once.
#[derive(Default)]
pub(crate) struct Options(Vec<Setting>);

impl Options {
    pub(crate) fn read(&mut self, list: TokenStream, known: &[(&str, Takes)], errors: &mut Errors) {
        let settings = Punctuated::<Setting, Token![,]>::parse_terminated.parse2(list);
        for setting in errors.keep(settings).into_iter().flatten() {
            let Setting { key, value } = &setting;
            let Some((name, takes)) = known.iter().find(|(name, _)| key == name) else {
                let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
                errors.add(key, format!("unknown option `{key}`; expected {}", names.join(", ")));
                continue;
            };
            match (takes, value) {
                _ if self.get(name).is_some() => errors.add(key, format!("`{key}` is given twice")),
                (Takes::Nothing, Some(value)) => {
                    errors.add(value, format!("`{key}` takes no value"))
                }
                (Takes::Value | Takes::Text, None) => {
                    errors.add(key, format!("`{key}` needs a value: `{key} = …`"));
                }
                (Takes::Text, Some(value)) if text(value).is_none() => {
                    errors.add(value, format!("`{key}` needs a string literal"));
                }
                _ => self.0.push(setting),
            }
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Setting> {
        self.0.iter()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Setting> {
        self.iter().find(|setting| setting.key == name)
    }

    pub(crate) fn value(&self, name: &str) -> Option<&Expr> {
        self.get(name)?.value.as_ref()
    }

    /// The `name` option, if it is given.
    pub(crate) fn name(&self) -> Option<&LitStr> {
        text(self.value("name")?)
    }
}

/// The literal that `expr` is, perhaps negated, and whether it is.
pub(crate) fn literal(expr: &Expr) -> Option<(&Lit, bool)> {
    match expr {
        Expr::Lit(ExprLit { lit, .. }) => Some((lit, false)),
        // What a `macro_rules!` fragment comes wrapped in.
        Expr::Group(group) => literal(&group.expr),
        Expr::Unary(unary) if matches!(unary.op, syn::UnOp::Neg(_)) => {
            literal(&unary.expr).map(|(lit, negated)| (lit, !negated))
        }
        _ => None,
    }
}

pub(crate) fn text(expr: &Expr) -> Option<&LitStr> {
    match literal(expr)? {
        (Lit::Str(text), _) => Some(text),
        _ => None,
    }
}
