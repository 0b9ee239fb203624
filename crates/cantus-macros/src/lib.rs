//! The attribute macros of cantus. Use them through the `cantus` crate.
//!
//! `#[skill]` is parsed into a model, checked, and only then emitted. Every misuse is reported in
//! one build, and the user's function always survives so that its callers see no further errors.

mod check;
mod docs;
mod emit;
mod errors;
mod options;
mod parse;
#[cfg(test)]
mod tests;
mod types;

use proc_macro_crate::FoundCrate;
use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Ident, Item};

use self::{errors::Errors, parse::Parsed};

/// Makes a function, or the methods of an `impl`, skills that a model can call.
///
/// The function stays an ordinary function, joins the global registry, and gains
/// `name::skill()`. The type of an `impl` with a `run` method gains `fn skill(self)`.
///
/// If methods of the `impl` have a `#[skill]` of their own, each is a skill, and they share the
/// value. The type then gains `fn skills(self) -> [Skill; N]`, and `shared_skills` for an
/// `&Arc<Self>`. A skill's method takes `&self`.
///
/// The first paragraph of the doc comment is the description. Parameters are described in an
/// `Args:` block, in bullets under `# Arguments`, or by doc comments of their own.
///
/// | In `#[skill(…)]` | Meaning |
/// | --- | --- |
/// | `name = "…"` | The name that the model calls |
/// | `description = …` | Replaces the first doc paragraph |
/// | `timeout = …` | A `Duration` that limits each call |
/// | `idempotent` | An interrupted call may be run again |
/// | `needs_approval`, `needs_approval = …` | Always, or when a `fn(&Value) -> bool` says so |
/// | `strict` | Nothing is coerced |
/// | `sequential` | A call waits for those before it in its turn, and later ones wait for it |
/// | `polling` | The same call with the same result does not count as repeating |
/// | `effect` | It changes something, so its arguments must come from the conversation |
/// | `read_only` | It changes nothing, so it needs no approval after untrusted text |
/// | `untrusted` | Others can write its results |
///
/// | In `#[arg(…)]` | Meaning |
/// | --- | --- |
/// | `default`, `default = …` | Optional, with `Default::default()` or this expression |
/// | `min = …`, `max = …` | Inclusive bounds on a number |
/// | `min_length = …`, `max_length = …` | Bounds on characters, items or entries |
/// | `pattern = "…"` | A regular expression that a string must contain a match for |
/// | `check = …` | A `fn(&T) -> Result<(), impl Display>`, run last |
/// | `name = "…"` | The name that the model sees |
/// | `field = …` | The field number in protobuf |
/// | `free` | The model may word this argument of an `effect` itself |
#[proc_macro_attribute]
pub fn skill(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand_skill(options.into(), item.into(), &facade()).into()
}

/// Traces one skill's calls to stderr: arguments, result and time. It goes on either side of
/// `#[skill]`.
#[proc_macro_attribute]
pub fn debug(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand_debug(options.into(), item.into(), &facade()).into()
}

/// What the user's manifest calls the `cantus` crate.
fn facade() -> Ident {
    match proc_macro_crate::crate_name("cantus") {
        Ok(FoundCrate::Name(name)) => Ident::new(&name, Span::call_site()),
        // Our own examples and doctests, or a build that has no manifest.
        Ok(FoundCrate::Itself) | Err(_) => Ident::new("cantus", Span::call_site()),
    }
}

fn expand_skill(options: TokenStream, tokens: TokenStream, facade: &Ident) -> TokenStream {
    // The compiler explains a syntax error better than we could.
    let Ok(mut item) = syn::parse2::<Item>(tokens.clone()) else { return tokens };
    let mut errors = Errors::default();
    let additions = parse::item(options, &mut item, &mut errors).map(|parsed| match parsed {
        Parsed::Skill(skill) => {
            check::skill(&skill, &mut errors);
            if errors.is_empty() { emit::skill(&skill, facade) } else { emit::stub(&skill, facade) }
        }
        Parsed::Methods(methods) => {
            check::methods(&methods, &mut errors);
            let emit = if errors.is_empty() { emit::methods } else { emit::methods_stub };
            emit(&methods, facade)
        }
    });
    quote!(#item #additions #errors)
}

/// `#[skill]` does the work, so this only moves itself behind it, where it will be found.
fn expand_debug(options: TokenStream, tokens: TokenStream, facade: &Ident) -> TokenStream {
    let Ok(mut item) = syn::parse2::<Item>(tokens.clone()) else { return tokens };
    let mut errors = Errors::default();
    if !options.is_empty() {
        errors.add(options, "#[debug] takes no options");
    }
    match parse::attributes(&mut item) {
        Some(attributes) if attributes.iter().any(|other| parse::is_named(other, "skill")) => {
            attributes.push(syn::parse_quote!(#[::#facade::debug]));
        }
        _ => errors.add_at(Span::call_site(), "#[debug] traces a skill, so it needs #[skill] too"),
    }
    quote!(#item #errors)
}
