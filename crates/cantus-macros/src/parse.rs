//! From the user's item to a model of the skill. Our own attributes are taken out of the item.

use heck::ToSnakeCase;
use proc_macro2::{Span, TokenStream};
use syn::{
    Attribute, FnArg, Generics, ImplItem, Item, ItemImpl, Meta, Pat, PatType, Path, Signature,
    Type, Visibility, ext::IdentExt,
};

use crate::{
    docs::{self, Docs},
    errors::Errors,
    options::{self, Options},
    types::{self, ParamType},
};

pub(crate) enum Parsed {
    Skill(Box<Skill>),
    Methods(Box<Methods>),
}

/// An `impl` whose methods marked `#[skill]` share its value.
pub(crate) struct Methods {
    pub(crate) ty: Type,
    pub(crate) generics: Generics,
    pub(crate) skills: Vec<Skill>,
}

pub(crate) struct Skill {
    pub(crate) name: String,
    pub(crate) options: Options,
    /// The path of the `#[debug]` attribute, if there is one.
    pub(crate) debug: Option<Path>,
    pub(crate) docs: Docs,
    pub(crate) visibility: Visibility,
    pub(crate) signature: Signature,
    pub(crate) params: Vec<Param>,
    /// The type and generics of the `impl`, for a struct with state.
    pub(crate) state: Option<(Type, Generics)>,
    /// The `#[cfg]`s of one of several methods, which the compiler has yet to apply.
    pub(crate) conditions: Vec<Attribute>,
}

impl Skill {
    fn read_options(&mut self, list: TokenStream, errors: &mut Errors) {
        self.options.read(list, options::SKILL, errors);
        if let Some(name) = self.options.name() {
            self.name = name.value();
        }
    }
}

pub(crate) struct Param {
    /// The name that the model sees. Empty for a pattern that gives none.
    pub(crate) name: String,
    pub(crate) pattern: Pat,
    pub(crate) ty: ParamType,
    pub(crate) options: Options,
    /// Its own doc comment.
    pub(crate) doc: String,
}

impl Param {
    /// Whether a doc entry of that name is about this parameter.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        self.name == name || binding(&self.pattern).is_some_and(|binding| binding == name)
    }
}

pub(crate) fn attributes(item: &mut Item) -> Option<&mut Vec<Attribute>> {
    match item {
        Item::Fn(function) => Some(&mut function.attrs),
        Item::Impl(block) => Some(&mut block.attrs),
        _ => None,
    }
}

pub(crate) fn is_named(attribute: &Attribute, name: &str) -> bool {
    attribute.path().segments.last().is_some_and(|segment| segment.ident == name)
}

pub(crate) fn item(list: TokenStream, item: &mut Item, errors: &mut Errors) -> Option<Parsed> {
    let debug = attributes(item).and_then(|attributes| take_debug(attributes, errors));
    let mut skill = match item {
        Item::Fn(item) => {
            let skill = function(&mut item.attrs, &item.vis, &mut item.sig, errors);
            if let Some(receiver) = item.sig.receiver() {
                errors.add(receiver, "a method can be a skill only if its `impl` has #[skill] too");
                return None;
            }
            skill
        }
        Item::Impl(block) if block.items.iter().any(is_marked) => {
            if !list.is_empty() {
                errors.add(list, "with several skills, options go in each method's #[skill(…)]");
            }
            return methods(block, debug.as_ref(), errors).map(Box::new).map(Parsed::Methods);
        }
        Item::Impl(block) => with_state(block, errors)?,
        _ => {
            let message = "#[skill] goes on a function or on an `impl`";
            errors.add_at(Span::call_site(), message);
            return None;
        }
    };
    skill.debug = skill.debug.or(debug);
    skill.read_options(list, errors);
    Some(Parsed::Skill(Box::new(skill)))
}

/// Whether `item` is a method with a `#[skill]` of its own.
fn is_marked(item: &ImplItem) -> bool {
    matches!(item, ImplItem::Fn(method) if method.attrs.iter().any(|it| is_named(it, "skill")))
}

fn methods(block: &mut ItemImpl, debug: Option<&Path>, errors: &mut Errors) -> Option<Methods> {
    let (ty, generics) = ((*block.self_ty).clone(), block.generics.clone());
    let mut skills = Vec::new();
    for item in block.items.iter_mut().filter(|item| is_marked(item)) {
        let ImplItem::Fn(method) = item else { continue };
        let mut skill = function(&mut method.attrs, &method.vis, &mut method.sig, errors);
        for mark in method.attrs.extract_if(.., |attribute| is_named(attribute, "skill")) {
            match mark.meta {
                Meta::Path(_) => {}
                Meta::List(list) => skill.read_options(list.tokens, errors),
                Meta::NameValue(pair) => errors.add(pair, "options go in parentheses: #[skill(…)]"),
            }
        }
        let conditions = method.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
        skill.conditions = conditions.cloned().collect();
        skill.debug = skill.debug.or_else(|| debug.cloned());
        skill.state = Some((ty.clone(), generics.clone()));
        skills.push(skill);
    }
    is_inherent(block, errors).then_some(Methods { ty, generics, skills })
}

fn is_inherent(block: &ItemImpl, errors: &mut Errors) -> bool {
    if let Some((name, _)) = &block.trait_ {
        errors.add(name, "#[skill] goes on the type's own `impl`, not on a trait's");
    }
    block.trait_.is_none()
}

fn take_debug(attributes: &mut Vec<Attribute>, errors: &mut Errors) -> Option<Path> {
    let debug = attributes.extract_if(.., |attribute| is_named(attribute, "debug")).last()?;
    if debug.meta.require_path_only().is_err() {
        errors.add(&debug.meta, "#[debug] takes no options");
    }
    Some(debug.path().clone())
}

fn with_state(block: &mut ItemImpl, errors: &mut Errors) -> Option<Skill> {
    let run = block.items.iter_mut().find_map(|item| match item {
        ImplItem::Fn(method) if method.sig.ident == "run" => Some(method),
        _ => None,
    });
    let Some(run) = run else {
        let message = "this `impl` needs a method `fn run(&self, …)`, or methods with #[skill]";
        errors.add(&block.self_ty, message);
        return None;
    };
    let mut skill = function(&mut run.attrs, &run.vis, &mut run.sig, errors);
    if !is_inherent(block, errors) {
        return None;
    }
    if skill.docs.description.is_empty() {
        let outer = docs::read(&mut block.attrs, &names(&skill.params));
        skill.docs.description = outer.description;
        skill.docs.entries.extend(outer.entries);
    }
    let type_name = types::last_segment(&block.self_ty)
        .map(|segment| segment.ident.unraw().to_string().to_snake_case());
    skill.name = type_name.unwrap_or(skill.name);
    skill.state = Some(((*block.self_ty).clone(), block.generics.clone()));
    Some(skill)
}

fn function(
    attributes: &mut Vec<Attribute>,
    visibility: &Visibility,
    signature: &mut Signature,
    errors: &mut Errors,
) -> Skill {
    let typed = signature.inputs.iter_mut().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(typed),
        FnArg::Receiver(_) => None,
    });
    let params: Vec<_> = typed.map(|typed| param(typed, errors)).collect();
    Skill {
        name: signature.ident.unraw().to_string(),
        options: Options::default(),
        debug: take_debug(attributes, errors),
        docs: docs::read(attributes, &names(&params)),
        visibility: visibility.clone(),
        signature: signature.clone(),
        params,
        state: None,
        conditions: Vec::new(),
    }
}

fn names(params: &[Param]) -> Vec<&str> {
    params.iter().map(|param| param.name.as_str()).collect()
}

fn param(typed: &mut PatType, errors: &mut Errors) -> Param {
    let doc = docs::whole(&typed.attrs);
    let mut options = Options::default();
    for attribute in std::mem::take(&mut typed.attrs) {
        if attribute.path().is_ident("arg") {
            if let Some(list) = errors.keep(attribute.meta.require_list()) {
                options.read(list.tokens.clone(), options::ARG, errors);
            }
        } else if !attribute.path().is_ident("doc") {
            if attribute.path().is_ident("cfg") {
                errors.add(&attribute, "a skill's parameter cannot be conditional");
            }
            typed.attrs.push(attribute);
        }
    }
    let name = options.name().map(syn::LitStr::value).or_else(|| binding(&typed.pat));
    let ty = ParamType::new(&typed.ty, errors);
    Param { name: name.unwrap_or_default(), pattern: (*typed.pat).clone(), ty, options, doc }
}

fn binding(pattern: &Pat) -> Option<String> {
    match pattern {
        Pat::Ident(binding) => Some(binding.ident.unraw().to_string()),
        _ => None,
    }
}
