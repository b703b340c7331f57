//! Evaluates the CEL expressions of `spec.kubelet`, with the variables and functions that Karpenter gives them.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cel::{Context, Env, ExecutionError, IdedExpr, ResolveResult, RuntimeOptions, Value};

use crate::Shape;

const LONGEST: usize = 1024;
const DEEPEST_NESTING: u16 = 32;
const MOST_ITERATIONS: u64 = 1000;
/// The library recurses, with frames so large that a thread's own stack would not hold that nesting.
const STACK_BYTES: usize = 64 << 20;
const MOST_CACHED: usize = 256;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    Arc::new(env)
});
/// Each is evaluated for a thousand types, and parsing is the slow part.
static PROGRAMS: LazyLock<Mutex<HashMap<String, Arc<IdedExpr>>>> = LazyLock::new(Mutex::default);

pub fn compile(text: &str) -> Result<Arc<IdedExpr>, String> {
    if text.len() > LONGEST {
        return Err(format!("it is longer than {LONGEST} bytes"));
    }
    let mut programs = PROGRAMS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(program) = programs.get(text) {
        return Ok(program.clone());
    }
    let parsed = stacker::grow(STACK_BYTES, || ENV.parser().max_recursion_depth(DEEPEST_NESTING).parse(text));
    let program = Arc::new(parsed.map_err(|all| all.errors.first().map(|it| it.msg.clone()).unwrap_or_default())?);
    if programs.len() >= MOST_CACHED {
        programs.clear();
    }
    programs.insert(text.to_owned(), program.clone());
    Ok(program)
}

/// A fraction is cut off.
pub fn evaluate(program: &IdedExpr, shape: &Shape, max_pods: i64) -> Result<i64, String> {
    let mut context = Context::with_env(ENV.clone());
    let numbers = [
        ("vcpus", shape.vcpu),
        ("memory_mib", shape.memory_mib),
        ("default_enis", shape.max_enis),
        ("ips_per_eni", shape.ipv4_per_eni),
        ("max_pods", max_pods),
    ];
    numbers.into_iter().for_each(|(name, number)| context.add_variable_from_value(name, number));
    context.add_variable_from_value("instance_type", shape.name.clone());
    let min = context.add_function("min", |a: Value, b: Value| choose(&a, &b, i64::min, f64::min));
    let max = context.add_function("max", |a: Value, b: Value| choose(&a, &b, i64::max, f64::max));
    min.and(max).map_err(|error| error.to_string())?;
    match stacker::grow(STACK_BYTES, || context.resolve(program)).map_err(|error| error.to_string())? {
        Value::Int(number @ 0..) => Ok(number),
        Value::Float(number) if number >= 0.0 && number.is_finite() => Ok(number as i64),
        other => Err(format!("it gives {other:?}, which is not a number from 0 up")),
    }
}

fn choose(a: &Value, b: &Value, of_whole: fn(i64, i64) -> i64, of_any: fn(f64, f64) -> f64) -> ResolveResult {
    let number = |value: &Value| match value {
        Value::Int(number) => Ok(*number as f64),
        Value::Float(number) => Ok(*number),
        other => Err(ExecutionError::unsupported_target_type(other.clone())),
    };
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => Ok(Value::Int(of_whole(*a, *b))),
        _ => Ok(Value::Float(of_any(number(a)?, number(b)?))),
    }
}
