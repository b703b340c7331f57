//! Evaluates the CEL selectors of DeviceClasses and claims, with the variables and functions that Kubernetes gives them.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cel::extractors::This;
use cel::objects::Opaque;
use cel::{Context, DeclarationError, Env, ExecutionError, IdedExpr, ResolveResult, RuntimeOptions, Value, extensions};
use tenon_api::profile_devices::Attribute;
use tenon_provider::quantity;

/// As the API server has it.
const LONGEST_EXPRESSION: usize = 10 * 1024;
const DEEPEST_NESTING: u16 = 64;
/// The library recurses, with frames so large that a thread's own stack would not hold that nesting.
const STACK_BYTES: usize = 64 << 20;
const MOST_ITERATIONS: u64 = 10_000;
/// A cache of programs or verdicts starts afresh at this size.
const MOST_CACHED: usize = 512;

/// The text of an expression.
pub(crate) type Selector = Arc<str>;
pub(crate) type Verdict = Result<bool, String>;

pub(super) fn selectors(list: &serde_json::Value) -> Vec<Selector> {
    let items = list.as_array().into_iter().flatten();
    items.map(|selector| selector["cel"]["expression"].as_str().unwrap_or_default().into()).collect()
}

#[derive(Debug)]
pub(crate) struct Cache<T>(Mutex<HashMap<Selector, T>>);
/// What selectors have said of one device.
pub(crate) type Verdicts = Cache<Verdict>;

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> PartialEq for Cache<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T: Clone> Cache<T> {
    pub fn get(&self, selector: &Selector, work: impl FnOnce() -> T) -> T {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() > MOST_CACHED {
            known.clear();
        }
        known.entry(selector.clone()).or_insert_with(work).clone()
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ordered {
    /// In thousandths.
    Quantity(i64),
    Version(semver::Version),
}

impl Opaque for Ordered {
    fn runtime_type_name(&self) -> &str {
        if matches!(self, Self::Quantity(_)) { "kubernetes.Quantity" } else { "kubernetes.Semver" }
    }
}

impl Ordered {
    fn of(value: &Value) -> Result<&Self, ExecutionError> {
        let found = if let Value::Opaque(opaque) = value { opaque.downcast_ref() } else { None };
        found.ok_or_else(|| ExecutionError::unsupported_target_type(value.clone()))
    }

    fn value(self) -> Value {
        Value::Opaque(Arc::new(self))
    }
}

fn version(text: &str) -> ResolveResult {
    let parsed = text.parse().map_err(|error| ExecutionError::function_error("semver", error))?;
    Ok(Ordered::Version(semver::Version { build: Default::default(), ..parsed }).value())
}

fn compare(this: &Value, other: &Value) -> Result<Ordering, ExecutionError> {
    let (this, that) = (Ordered::of(this)?, Ordered::of(other)?);
    let is_alike = this.runtime_type_name() == that.runtime_type_name();
    is_alike.then(|| this.cmp(that)).ok_or_else(|| ExecutionError::unsupported_target_type(other.clone()))
}

fn add_functions(context: &mut Context) -> Result<(), DeclarationError> {
    context.add_function("semver", |text: Arc<String>| version(&text))?;
    context.add_function("quantity", |text: Arc<String>| -> ResolveResult {
        let amount = quantity::parse_milli(&text).map_err(|error| ExecutionError::function_error("quantity", error))?;
        Ok(Ordered::Quantity(amount).value())
    })?;
    type Answer = fn(Ordering) -> Value;
    let comparisons: [(&str, Answer); 3] = [
        ("compareTo", |order| Value::Int(order as i64)),
        ("isGreaterThan", |order| Value::Bool(order.is_gt())),
        ("isLessThan", |order| Value::Bool(order.is_lt())),
    ];
    for (name, answer) in comparisons {
        context.add_function(name, move |This(this): This<Value>, other: Value| compare(&this, &other).map(answer))?;
    }
    for name in ["asInteger", "major", "minor", "patch"] {
        context.add_function(name, move |This(this): This<Value>| -> ResolveResult {
            Ok(Value::Int(match (name, Ordered::of(&this)?) {
                ("asInteger", Ordered::Quantity(amount)) if amount % 1000 == 0 => amount / 1000,
                ("major", Ordered::Version(version)) => version.major.cast_signed(),
                ("minor", Ordered::Version(version)) => version.minor.cast_signed(),
                ("patch", Ordered::Version(version)) => version.patch.cast_signed(),
                _ => return Err(ExecutionError::unsupported_target_type(this)),
            }))
        })?;
    }
    Ok(())
}

static ENV: LazyLock<Result<Arc<Env>, DeclarationError>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    env.add_extension(extensions::bindings)?;
    env.add_extension(extensions::lists)?;
    env.add_extension(extensions::sets)?;
    env.add_extension(extensions::strings)?;
    Ok(Arc::new(env))
});
static PROGRAMS: LazyLock<Cache<Result<Arc<IdedExpr>, String>>> = LazyLock::new(Cache::default);

fn compile(env: &Env, text: &str) -> Result<Arc<IdedExpr>, String> {
    if text.len() > LONGEST_EXPRESSION {
        return Err(format!("it is longer than {LONGEST_EXPRESSION} bytes"));
    }
    let parsed = env.parser().max_recursion_depth(DEEPEST_NESTING).parse(text);
    parsed.map(Arc::new).map_err(|errors| errors.errors.first().map(|error| error.msg.clone()).unwrap_or_default())
}

/// A device as a selector sees it. Attributes and capacities are by domain and name.
pub(crate) struct Seen<'a> {
    pub driver: &'a str,
    pub is_shared: bool,
    pub attributes: Vec<((&'a str, &'a str), &'a Attribute)>,
    pub capacity: Vec<((&'a str, &'a str), i64)>,
}

impl Seen<'_> {
    pub fn evaluate(&self, selector: &Selector) -> Verdict {
        stacker::grow(STACK_BYTES, || self.run(selector))
    }

    fn run(&self, selector: &Selector) -> Verdict {
        let env = ENV.as_ref().map_err(ToString::to_string)?;
        let program = PROGRAMS.get(selector, || compile(env, selector))?;
        let by_domain = |values: &mut dyn Iterator<Item = ((&str, &str), Value)>| {
            // In Kubernetes a domain that the device lacks is empty, so each string of the selector is one.
            let mut domains: HashMap<String, HashMap<String, Value>> =
                selector.split(['"', '\'']).map(|text| (text.to_owned(), HashMap::new())).collect();
            for ((domain, name), value) in values {
                domains.entry(domain.to_owned()).or_default().insert(name.to_owned(), value);
            }
            Value::from(domains)
        };
        let mut attributes = self.attributes.iter().filter_map(|(name, attribute)| {
            let value = match attribute {
                Attribute::String(text) => text.as_str().into(),
                Attribute::Int(number) => Value::Int(*number),
                Attribute::Bool(truth) => Value::Bool(*truth),
                Attribute::Version(text) => version(text).ok()?,
            };
            Some((*name, value))
        });
        let mut capacity = self.capacity.iter().map(|(name, amount)| (*name, Ordered::Quantity(*amount).value()));
        let device = HashMap::from([
            ("driver", Value::from(self.driver)),
            ("allowMultipleAllocations", Value::Bool(self.is_shared)),
            ("attributes", by_domain(&mut attributes)),
            ("capacity", by_domain(&mut capacity)),
        ]);
        let mut context = Context::with_env(env.clone());
        add_functions(&mut context).map_err(|error| error.to_string())?;
        context.add_variable_from_value("device", device);
        match context.resolve(&program).map_err(|error| error.to_string())? {
            Value::Bool(matches) => Ok(matches),
            _ => Err("it is neither true nor false".to_owned()),
        }
    }
}
