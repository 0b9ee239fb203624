//! The rules that a parsed skill must meet. Those that need types are left to the compiler.

use syn::{Expr, GenericParam, Lit, ReceiverKind, Safety, Token, punctuated::Punctuated};

use crate::{
    errors::Errors,
    options::{Options, literal},
    parse::{Methods, Param, Skill},
};

pub(crate) fn skill(skill: &Skill, errors: &mut Errors) {
    name(&skill.options, errors);
    access(&skill.options, errors);
    signature(skill, errors);
    doc_entries(skill, errors);
    for (index, param) in skill.params.iter().enumerate() {
        name(&param.options, errors);
        param_name(param, &skill.params[..index], errors);
        field_number(param, &skill.params[..index], errors);
        integer_bounds(param, errors);
        range(param, ["min", "max"], number, errors);
        range(param, ["min_length", "max_length"], length, errors);
    }
}

pub(crate) fn methods(Methods { skills, .. }: &Methods, errors: &mut Errors) {
    for (index, method) in skills.iter().enumerate() {
        skill(method, errors);
        // Conditional methods may never be compiled together. If they are, a registry refuses one.
        let clashes = |other: &Skill| other.name == method.name && other.conditions.is_empty();
        if method.conditions.is_empty() && skills[..index].iter().any(clashes) {
            errors.add(&method.signature.ident, format!("two skills are named `{}`", method.name));
        }
    }
}

fn name(options: &Options, errors: &mut Errors) {
    let Some(literal) = options.name() else { return };
    let name = literal.value();
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c.is_control()) {
        errors.add(literal, "a name cannot be empty or hold white space");
    }
}

fn access(options: &Options, errors: &mut Errors) {
    if let (Some(_), Some(read_only)) = (options.get("effect"), options.get("read_only")) {
        errors.add(&read_only.key, "a skill with an `effect` cannot be `read_only`");
    }
}

fn signature(Skill { signature, state, .. }: &Skill, errors: &mut Errors) {
    if let Safety::Unsafe(keyword) = &signature.safety {
        errors.add(keyword, "a skill cannot be `unsafe`, as a model chooses its arguments");
    }
    for generic in &signature.generics.params {
        if !matches!(generic, GenericParam::Lifetime(_)) {
            errors.add(generic, "a skill needs one schema, so it cannot be generic");
        }
    }
    let method = &signature.ident;
    match signature.receiver().filter(|_| state.is_some()) {
        Some(receiver) if !matches!(receiver.kind, ReceiverKind::Reference(_, _, None)) => {
            let advice = "keep what changes in a `Mutex` or an atomic";
            errors.add(
                receiver,
                format!("calls run concurrently, so `{method}` takes `&self`; {advice}"),
            );
        }
        None if state.is_some() => errors.add(method, format!("`{method}` must take `&self`")),
        _ => {}
    }
}

fn doc_entries(Skill { docs, params, .. }: &Skill, errors: &mut Errors) {
    for (index, entry) in docs.entries.iter().enumerate() {
        let name = &entry.name;
        if !params.iter().any(|param| param.answers_to(name)) {
            let names: Vec<_> = params.iter().map(|param| format!("`{}`", param.name)).collect();
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            let message =
                format!("`{name}` is documented but is no parameter; the skill has {names}");
            errors.add_at(entry.span, message);
        } else if docs.entries[..index].iter().any(|earlier| earlier.name == *name) {
            errors.add_at(entry.span, format!("`{name}` is documented twice"));
        }
    }
}

fn param_name(param: &Param, earlier: &[Param], errors: &mut Errors) {
    let Param { name, pattern, ty, options, .. } = param;
    if name.is_empty() && options.name().is_none() && ty.name() != "Context" {
        errors
            .add(pattern, "the model needs a name for this: use one, or add #[arg(name = \"…\")]");
    } else if !name.is_empty() && earlier.iter().any(|other| other.name == *name) {
        errors.add(pattern, format!("two parameters are named `{name}`"));
    }
}

fn field_number(param: &Param, earlier: &[Param], errors: &mut Errors) {
    let pinned = |param: &Param| number(param.options.value("field")?);
    let (Some(expr), Some(field)) = (param.options.value("field"), pinned(param)) else { return };
    if !(1.0..=536_870_911.0).contains(&field) || (19_000.0..20_000.0).contains(&field) {
        errors.add(expr, "a field number is from 1 to 536870911, and not from 19000 to 19999");
    } else if earlier.iter().any(|other| pinned(other) == Some(field)) {
        errors.add(expr, format!("two parameters have the field number {field}"));
    }
}

/// A literal bound on a built-in integer must be one of its values.
fn integer_bounds(param: &Param, errors: &mut Errors) {
    let ty = param.ty.name();
    let bits = match ty.get(1..) {
        Some("size") => 64,
        bits => bits.and_then(|bits| bits.parse().ok()).unwrap_or(0),
    };
    let values = match ty.chars().next() {
        Some('u') if bits > 0 => 0.0..=2f64.powi(bits) - 1.0,
        Some('i') if bits > 0 => -(2f64.powi(bits - 1))..=2f64.powi(bits - 1) - 1.0,
        _ => return,
    };
    for bound in ["min", "max"].into_iter().filter_map(|key| param.options.value(key)) {
        if let Some(value) = number(bound).filter(|n| n.fract() != 0.0 || !values.contains(n)) {
            errors.add(bound, format!("{value} is not a value of `{ty}`"));
        }
    }
}

/// Literal bounds must be in order, and a literal default, as `measure`d, must lie between them.
fn range(param: &Param, keys: [&str; 2], measure: fn(&Expr) -> Option<f64>, errors: &mut Errors) {
    let [min_key, max_key] = keys;
    let [min, max] = keys.map(|key| number(param.options.value(key)?));
    if let Some((min, max)) = min.zip(max).filter(|(min, max)| min > max) {
        let message = format!("`{max_key}` is {max}, which is under the `{min_key}` of {min}");
        return errors.add(param.options.value(max_key), message);
    }
    let Some(default) = param.options.value("default") else { return };
    let Some(value) = measure(unwrapped(default)) else { return };
    if let Some(min) = min.filter(|min| value < *min) {
        errors.add(default, format!("this default is under the `{min_key}` of {min}"));
    }
    if let Some(max) = max.filter(|max| value > *max) {
        errors.add(default, format!("this default is over the `{max_key}` of {max}"));
    }
}

/// The literal inside `Some(…)`, `&…`, `String::from(…)`, `….into()` and the like.
fn unwrapped(expr: &Expr) -> &Expr {
    match expr {
        Expr::Call(call) if call.args.len() == 1 && calls(call, &["Some", "String::from"]) => {
            unwrapped(&call.args[0])
        }
        Expr::MethodCall(call)
            if ["into", "to_owned", "to_string", "to_vec"]
                .iter()
                .any(|name| call.method == name) =>
        {
            unwrapped(&call.receiver)
        }
        Expr::Reference(reference) => unwrapped(&reference.expr),
        _ => expr,
    }
}

fn calls(call: &syn::ExprCall, functions: &[&str]) -> bool {
    let Expr::Path(function) = &*call.func else { return false };
    let segments: Vec<_> = function.path.segments.iter().map(|s| s.ident.to_string()).collect();
    functions.contains(&segments.join("::").as_str())
}

fn number(expr: &Expr) -> Option<f64> {
    let (magnitude, negated): (f64, _) = match literal(expr)? {
        (Lit::Int(digits), negated) => (digits.base10_parse().ok()?, negated),
        (Lit::Float(digits), negated) => (digits.base10_parse().ok()?, negated),
        _ => return None,
    };
    Some(if negated { -magnitude } else { magnitude })
}

fn length(expr: &Expr) -> Option<f64> {
    let length = match expr {
        Expr::Array(array) => array.elems.len(),
        Expr::Call(call) if calls(call, &["String::new", "Vec::new"]) => 0,
        Expr::Macro(call) if call.mac.path.is_ident("vec") => {
            call.mac.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).ok()?.len()
        }
        _ => crate::options::text(expr)?.value().chars().count(),
    };
    Some(length as f64)
}
