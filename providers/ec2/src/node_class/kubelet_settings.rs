//! Checks `spec.kubelet`, and works out its expressions for one machine. Plans and user data share the answer.

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_provider::reasons::{self, with_reason};
use tenon_provider::{CPU, MEMORY, STORAGE, quantity};

use super::setting_error::{SettingError, setting_error};
use super::{AmiFamily, EC2NodeClassSpec, Kubelet, expression};
use crate::Shape;

const MAX_PODS: &str = "maxPods";

/// What the kubelet's setting of this name takes: a boolean, number, text, list or map.
pub fn kind_of(name: &str) -> Option<&'static str> {
    let lines = include_str!("../../data/kubelet-settings.txt").lines().filter(|line| !line.starts_with('#'));
    let mut kinds = lines.filter_map(|line| line.split_once(' '));
    kinds.find(|(_, names)| names.split(' ').any(|known| known == name)).map(|(kind, _)| kind)
}

fn is_expression(text: &str) -> bool {
    quantity::parse_milli(text).is_err()
}

/// Each with its place under `spec.kubelet`.
fn expressions(kubelet: &Kubelet) -> Vec<(Vec<&str>, String)> {
    let reserves = [("kubeReserved", &kubelet.kube_reserved), ("systemReserved", &kubelet.system_reserved)];
    let of_reserves = reserves.into_iter().flat_map(|(field, amounts)| {
        let computed = amounts.iter().filter(|(_, text)| is_expression(text));
        computed.map(move |(name, text)| (vec![field, name.as_str()], text.clone()))
    });
    let of_pods = kubelet.others().get(MAX_PODS).and_then(Value::as_str).map(|text| (vec![MAX_PODS], text.to_owned()));
    of_pods.into_iter().chain(of_reserves).collect()
}

fn error(place: &[&str], reason: &str, cause: impl std::fmt::Display) -> SettingError {
    setting_error(&[&["spec", "kubelet"], place].concat(), with_reason(reason, cause))
}

/// For a controller whose feature gate is off.
pub fn refuse_expressions(class: &EC2NodeClassSpec) -> Result<(), SettingError> {
    class.kubelet.iter().flat_map(expressions).next().map_or(Ok(()), |(place, text)| {
        let cause = format!("{text:?} is no quantity, and expressions need --aws-feature-gates NodeClassCEL=true");
        Err(error(&place, reasons::EXPRESSIONS_DISABLED, cause))
    })
}

pub fn validate(class: &EC2NodeClassSpec) -> Result<(), SettingError> {
    let (Some(kubelet), family) = (&class.kubelet, class.family()) else { return Ok(()) };
    for (name, value) in kubelet.others().iter().filter(|(name, value)| !(*name == MAX_PODS && value.is_string())) {
        check(name, value).map_err(|cause| error(&[name], reasons::INVALID_KUBELET, cause))?;
        if !matches!(family, AmiFamily::AL2023 | AmiFamily::Custom) {
            let cause = format!("the {family:?} family cannot be given it here: use spec.userData");
            return Err(error(&[name], reasons::UNSUPPORTED_KUBELET, cause));
        }
    }
    expressions(kubelet).iter().try_for_each(|(place, text)| {
        let invalid = |cause| format!("{text:?} is neither a quantity nor an expression: {cause}");
        expression::compile(text).map(drop).map_err(|cause| error(place, reasons::INVALID_EXPRESSION, invalid(cause)))
    })
}

fn check(name: &str, value: &Value) -> Result<(), String> {
    let given = match value {
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::Array(_) => "list",
        Value::Object(_) => "map",
        Value::String(_) | Value::Null => "text",
    };
    match kind_of(name) {
        _ if name == "registerWithTaints" => Err("a node's taints come from its NodePool".to_owned()),
        _ if Kubelet::FIELDS.contains(&name) => {
            Kubelet::deserialize(json!({name: value})).map(drop).map_err(|error| error.to_string())
        }
        Some(kind) if kind == given => Ok(()),
        Some(kind) => Err(format!("it takes a {kind}, not {value}")),
        None => Err("the kubelet has no such setting".to_owned()),
    }
}

/// The class's settings with numbers in place of expressions. `default_pods` is what the machine would have.
pub fn evaluated(class: &EC2NodeClassSpec, shape: &Shape, default_pods: i64) -> Result<Kubelet, SettingError> {
    let Some(written) = &class.kubelet else { return Ok(Kubelet::default()) };
    let mut kubelet = written.clone();
    // `maxPods` comes first, as the reserves may refer to its result.
    for (place, text) in expressions(written) {
        let failed = |cause| error(&place, reasons::FAILED_EXPRESSION, format!("{text:?} on {}: {cause}", shape.name));
        let pods = kubelet.max_pods.map_or(default_pods, i64::from);
        let number =
            expression::compile(&text).and_then(|it| expression::evaluate(&it, shape, pods)).map_err(failed)?;
        let number = i32::try_from(number).map_err(|_| failed(format!("{number} is too large")))?;
        match place.as_slice() {
            ["kubeReserved", name] => drop(kubelet.kube_reserved.insert((*name).to_owned(), amount(name, number))),
            [_, name] => drop(kubelet.system_reserved.insert((*name).to_owned(), amount(name, number))),
            _ => {
                let mut others = kubelet.others();
                others.remove(MAX_PODS);
                kubelet.set_others(others);
                kubelet.max_pods = Some(number);
            }
        }
    }
    Ok(kubelet)
}

fn amount(resource: &str, number: i32) -> String {
    let number = u64::from(number.unsigned_abs());
    match resource {
        CPU => format!("{}m", number.next_multiple_of(10)),
        MEMORY => format!("{}Mi", number.next_multiple_of(16)),
        STORAGE => format!("{number}Gi"),
        _ => number.to_string(),
    }
}
