//! Writes the code for a skill that passed its checks.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Expr, Ident, Lit, LitInt, ReturnType, Visibility, spanned::Spanned};

use crate::{
    options::{self, Setting},
    parse::{Methods, Param, Skill},
    types::{ParamType, Passing},
};

pub(crate) fn skill(skill: &Skill, facade: &Ident) -> TokenStream {
    let Skill { name, signature, state, .. } = skill;
    let shared = local("state");
    let share = state.as_ref().map(|_| quote!(let #shared = ::std::sync::Arc::new(self);));
    let constructor = constructor(skill, facade, &definition(skill, share, facade));
    let ident = &signature.ident;
    let registration = state.is_none().then(|| {
        quote! {
            ::#facade::__private::submit! {
                ::#facade::__private::Registration {
                    name: #name,
                    module: ::core::module_path!(),
                    skill: #ident::skill,
                }
            }
        }
    });
    quote!(#constructor #registration)
}

/// Stands in for a skill with errors, so that its uses draw no more.
pub(crate) fn stub(skill: &Skill, facade: &Ident) -> TokenStream {
    constructor(skill, facade, &quote!(::core::unreachable!()))
}

pub(crate) fn methods(methods: &Methods, facade: &Ident) -> TokenStream {
    let shared = local("state");
    let skills = methods.skills.iter().map(|skill| {
        let share = quote!(let #shared = ::std::sync::Arc::clone(self););
        let (conditions, definition) = (&skill.conditions, definition(skill, Some(share), facade));
        quote!(#(#conditions)* { #definition })
    });
    methods_constructors(methods, facade, &quote!([#(#skills),*]))
}

/// As [`stub`], for several methods.
pub(crate) fn methods_stub(methods: &Methods, facade: &Ident) -> TokenStream {
    methods_constructors(methods, facade, &quote!(::core::unreachable!()))
}

/// The statements that give the `Skill`. For a method, `share` binds the state that it is run on.
fn definition(skill: &Skill, share: Option<TokenStream>, facade: &Ident) -> TokenStream {
    let Skill { name, docs, params, .. } = skill;
    let description = &docs.description;
    let slots = nested(params.iter().map(|param| slot(param, skill, facade)));
    let (method, function) = function(skill, facade);
    let settings = skill.options.iter().map(setting);
    let free = params.iter().filter(|param| param.options.get("free").is_some()).map(|it| &it.name);
    let debug = skill.debug.as_ref().map(|_| quote!(.debug()));
    // The attribute is gone, and must not leave its import unused.
    let debug_import = skill.debug.as_ref().map(|path| quote!(use #path as _;));
    quote! {
        use ::#facade::__private::{Fallback as _, Plain as _};
        #debug_import
        #share
        ::#facade::__private::Definition::new(#name, #description, #slots)
            .#method(#function)
            #(#settings)*
            #(.free(#free))*
            #debug
    }
}

fn methods_constructors(methods: &Methods, facade: &Ident, body: &TokenStream) -> TokenStream {
    let Methods { ty, generics, skills } = methods;
    let (parameters, _, bounds) = generics.split_for_impl();
    let widest = skills.iter().map(|skill| &skill.visibility).max_by_key(|it| match it {
        Visibility::Public(_) => 3,
        Visibility::Restricted(to) if to.path.is_ident("crate") => 2,
        Visibility::Restricted(_) => 1,
        Visibility::Inherited => 0,
    });
    let visibility = widest.map(respanned);
    // Only the compiler knows which `#[cfg]`s hold, so it does the counting.
    let conditions = skills.iter().map(|skill| &skill.conditions);
    let array = quote!([::#facade::Skill; <[()]>::len(&[#(#(#conditions)* ()),*])]);
    quote! {
        impl #parameters #ty #bounds {
            /// The methods marked `#[skill]`, as skills that share this value.
            #visibility fn skills(self) -> #array {
                Self::shared_skills(&::std::sync::Arc::new(self))
            }

            /// The methods marked `#[skill]`, as skills that share this value with the caller.
            #visibility fn shared_skills(self: &::std::sync::Arc<Self>) -> #array { #body }
        }
    }
}

fn constructor(skill: &Skill, facade: &Ident, body: &TokenStream) -> TokenStream {
    let doc = format!("The skill `{}`.", skill.name);
    if let Some((ty, generics)) = &skill.state {
        let (parameters, _, bounds) = generics.split_for_impl();
        let visibility = &skill.visibility;
        return quote! {
            impl #parameters #ty #bounds {
                #[doc = #doc]
                #visibility fn skill(self) -> ::#facade::Skill { #body }
            }
        };
    }
    // A braced struct is a type only, so it can share the function's name.
    let (mut ident, visibility) = (skill.signature.ident.clone(), &skill.visibility);
    ident.set_span(generated(ident.span()));
    let visibility = respanned(visibility);
    quote! {
        #[doc(hidden)]
        #visibility struct #ident {}

        impl #ident {
            #[doc = #doc]
            #visibility fn skill() -> ::#facade::Skill { #body }
        }
    }
}

/// Points where `span` does, as our code: errors land on the user's token, and lints keep quiet.
fn generated(span: Span) -> Span {
    Span::call_site().located_at(span)
}

fn respanned(visibility: &Visibility) -> TokenStream {
    let tokens = visibility.to_token_stream().into_iter().map(|mut token| {
        token.set_span(Span::call_site());
        token
    });
    tokens.collect()
}

/// A variable of ours, which none of the user's can clash with.
fn local(name: &str) -> Ident {
    format_ident!("__{name}", span = Span::mixed_site())
}

/// `a, b` as `(a, (b, ()))`.
fn nested(items: impl DoubleEndedIterator<Item = impl ToTokens>) -> TokenStream {
    items.rfold(quote!(()), |rest, item| quote!((#item, #rest)))
}

/// The method of `Definition` to call, and the closure that it takes.
fn function(skill: &Skill, facade: &Ident) -> (Ident, TokenStream) {
    let Skill { signature, params, state, .. } = skill;
    let values: Vec<_> = (0..params.len()).map(|index| local(&format!("arg{index}"))).collect();
    let arguments = params.iter().zip(&values).map(|(param, value)| match param.ty.passing {
        Passing::Owned => quote!(#value),
        Passing::Borrowed => quote!(&#value),
        Passing::OptionDeref => quote!(#value.as_deref()),
        Passing::OptionRef => quote!(#value.as_ref()),
    });
    let (shared, mut ident) = (local("state"), signature.ident.clone());
    ident.set_span(generated(ident.span()));
    let call = match state {
        Some(_) => quote!(Self::#ident(&#shared, #(#arguments),*)),
        None => quote!(#ident(#(#arguments),*)),
    };
    let wait = signature.asyncness.map(|_| quote!(.await));
    let result_span = generated(match &signature.output {
        ReturnType::Type(_, ty) => ty.span(),
        ReturnType::Default => ident.span(),
    });
    let value = local("value");
    let returned = quote_spanned! {result_span=>
        ::#facade::__private::ReturnValue(#call #wait).result().and_then(|#value| #value.output())
    };
    let pattern = nested(values.iter());
    let (method, body) = match (signature.asyncness, state) {
        (None, _) => ("blocking", returned),
        (Some(_), None) => ("asynchronous", quote!(async move { #returned })),
        (Some(_), Some(_)) => (
            "asynchronous",
            quote!({
                let #shared = ::std::sync::Arc::clone(&#shared);
                async move { #returned }
            }),
        ),
    };
    (Ident::new(method, ident.span()), quote!(move |#pattern| #body))
}

fn setting(Setting { key, value }: &Setting) -> TokenStream {
    match (key.to_string().as_str(), value) {
        ("name", _) => quote!(),
        ("needs_approval", Some(predicate)) => quote!(.needs_approval_if(#predicate)),
        (_, Some(value)) => with(key, value),
        (_, None) => quote!(.#key()),
    }
}

/// The call of the setter for `key`.
fn with(key: &Ident, value: impl ToTokens) -> TokenStream {
    let setter = format_ident!("with_{key}", span = generated(key.span()));
    quote!(.#setter(#value))
}

fn slot(param: &Param, skill: &Skill, facade: &Ident) -> TokenStream {
    let Param { name, ty: ParamType { owned, .. }, options, doc, .. } = param;
    let entry = skill.docs.entries.iter().find(|entry| param.answers_to(&entry.name));
    let description = [Some(doc), entry.map(|entry| &entry.text)].into_iter().flatten();
    let description = description.filter(|text| !text.is_empty()).take(1);
    let mut built = quote!(::#facade::Param::new(#name) #(.with_description(#description))*);

    let mut required = Vec::new();
    for Setting { key, value } in options.iter() {
        let Some(value) = value else { continue };
        let (setter, suits) = match key.to_string().as_str() {
            "min" | "max" => (with(key, widened(value)), Some("numeric")),
            "min_length" | "max_length" => (with(key, value), Some("counted")),
            "pattern" => (with(key, value), Some("textual")),
            "field" => (with(key, value), None),
            "check" => (check(value, owned), None),
            _ => continue,
        };
        built.extend(setter);
        if let Some(suits) = suits.filter(|suits| !required.contains(suits)) {
            required.push(suits);
            // The compiler blames the argument that names the type, so it gets the option's span.
            let (span, require) = (generated(key.span()), format_ident!("{suits}"));
            let blamed = quote_spanned!(span=> ::core::marker::PhantomData::<#owned>);
            built = quote!(::#facade::__private::#require(#blamed, #built));
        }
    }
    let slot = quote!(::#facade::__private::slot::<#owned>(#built));
    match options.get("default") {
        Some(setting) => {
            let default = default(setting, &param.ty);
            quote!(::#facade::__private::Defaulted::<#owned>(#slot, || #default).slot())
        }
        None => slot,
    }
}

/// An integer literal with no suffix would be taken for an `i32`.
fn widened(bound: &Expr) -> TokenStream {
    match options::literal(bound) {
        Some((Lit::Int(digits), negated)) if digits.suffix().is_empty() => {
            let digits = LitInt::new(&format!("{}i128", digits.base10_digits()), digits.span());
            if negated { quote!(-#digits) } else { quote!(#digits) }
        }
        _ => quote!(#bound),
    }
}

fn check(check: &Expr, owned: &syn::Type) -> TokenStream {
    if let Expr::Closure(closure) = check {
        return quote!(.with_check::<#owned, _>(#closure));
    }
    // Through a closure, a check on `&str` serves a `String`.
    let value = local("value");
    let argument = Ident::new(&value.to_string(), value.span().located_at(check.span()));
    quote!(.with_check(|#value: &#owned| (#check)(#argument)))
}

/// The default as a value of the owned type.
fn default(Setting { key, value }: &Setting, ty: &ParamType) -> TokenStream {
    let Some(value) = value else {
        return quote_spanned!(generated(key.span())=> ::core::default::Default::default());
    };
    if let Some((literal, _)) = options::literal(value) {
        let value = match literal {
            Lit::Str(_) => {
                quote_spanned!(generated(value.span())=> ::core::convert::From::from(#value))
            }
            _ => quote!(#value),
        };
        return if ty.is_option() { quote!(::core::option::Option::Some(#value)) } else { value };
    }
    let written = &ty.written;
    let typed = quote!(::core::convert::identity::<#written>(#value));
    match ty.passing {
        Passing::Owned => quote!(#value),
        Passing::Borrowed => quote!(::std::borrow::ToOwned::to_owned(#typed)),
        Passing::OptionDeref | Passing::OptionRef => {
            quote!(#typed.map(::std::borrow::ToOwned::to_owned))
        }
    }
}
