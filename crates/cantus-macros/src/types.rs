//! A parameter's type, and the owned type that a call's value is read as.

use syn::{
    GenericArgument, Lifetime, PathArguments, PathSegment, Type, parse_quote_spanned,
    spanned::Spanned,
    visit_mut::{self, VisitMut},
};

use crate::errors::Errors;

/// How the owned value reaches the function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passing {
    Owned,
    /// `&str` from a `String`, `&[T]` from a `Vec<T>`, `&T` from a `T`.
    Borrowed,
    /// `Option<&str>` from an `Option<String>`, and the like.
    OptionDeref,
    /// `Option<&T>` from an `Option<T>`.
    OptionRef,
}

pub(crate) struct ParamType {
    /// As written, with every lifetime `'static`.
    pub(crate) written: Type,
    pub(crate) owned: Type,
    pub(crate) passing: Passing,
}

impl ParamType {
    pub(crate) fn new(written: &Type, errors: &mut Errors) -> Self {
        let (mut owned, passing) = match (ungrouped(written), option_of(written)) {
            (Type::Reference(reference), _) => (owner(reference, errors).0, Passing::Borrowed),
            (_, Some(Type::Reference(reference))) => {
                let (inner, derefs) = owner(reference, errors);
                let owned = parse_quote_spanned!(written.span()=> ::core::option::Option<#inner>);
                (owned, if derefs { Passing::OptionDeref } else { Passing::OptionRef })
            }
            _ => (written.clone(), Passing::Owned),
        };
        Outlive(Some(errors)).visit_type_mut(&mut owned);
        let mut written = written.clone();
        Outlive(None).visit_type_mut(&mut written);
        Self { written, owned, passing }
    }

    pub(crate) fn is_option(&self) -> bool {
        option_of(&self.owned).is_some()
    }

    /// The last word of the type's name, looking through an `Option`.
    pub(crate) fn name(&self) -> String {
        let segment = last_segment(option_of(&self.owned).unwrap_or(&self.owned));
        segment.map(|segment| segment.ident.to_string()).unwrap_or_default()
    }
}

/// The type that owns what `reference` borrows, and whether it gets there by `Deref`.
fn owner(reference: &syn::TypeReference, errors: &mut Errors) -> (Type, bool) {
    if let Some(mutable) = &reference.mutability {
        errors.add(mutable, "a skill cannot take `&mut`; take the value itself");
    }
    if let Some(lifetime) =
        reference.lifetime.as_ref().filter(|lifetime| lifetime.ident == "static")
    {
        errors.add(lifetime, "an argument lives for one call, so it cannot be `'static`");
    }
    let (target, span) = (ungrouped(&reference.elem), reference.span());
    match (target, last_segment(target).map(|segment| segment.ident.to_string()).as_deref()) {
        (Type::Slice(syn::TypeSlice { elem, .. }), _) => {
            (parse_quote_spanned!(span=> ::std::vec::Vec<#elem>), true)
        }
        (_, Some("str")) => (parse_quote_spanned!(span=> ::std::string::String), true),
        (_, Some("Path")) => (parse_quote_spanned!(span=> ::std::path::PathBuf), true),
        _ => (target.clone(), false),
    }
}

fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(paren) => ungrouped(&paren.elem),
        _ => ty,
    }
}

pub(crate) fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match ungrouped(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

fn option_of(ty: &Type) -> Option<&Type> {
    let option = last_segment(ty).filter(|segment| segment.ident == "Option")?;
    let PathArguments::AngleBracketed(arguments) = &option.arguments else { return None };
    match arguments.args.first()? {
        GenericArgument::Type(inner) => Some(ungrouped(inner)),
        _ => None,
    }
}

/// Makes every lifetime `'static`, and reports what still cannot be owned.
struct Outlive<'a>(Option<&'a mut Errors>);

impl VisitMut for Outlive<'_> {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        *lifetime = Lifetime::new("'static", lifetime.span());
    }

    fn visit_type_mut(&mut self, ty: &mut Type) {
        match (&*ty, &mut self.0) {
            (Type::Reference(_), Some(errors)) => {
                errors.add(
                    ty,
                    "a reference cannot be nested here; use an owned type such as `String`",
                );
            }
            (Type::ImplTrait(_), Some(errors)) => {
                errors.add(ty, "a skill needs one schema, so name a concrete type");
            }
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}
