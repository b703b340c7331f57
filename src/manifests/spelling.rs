//! Finds fields and values that Kubernetes would not know. Parsing alone passes over them, which
//! would quietly plan for something other than what was meant.

use serde_json::{Map, Value};
use tenon_ec2::node_class::kubelet_settings;
use tenon_model::FieldError;

/// Fields of built-in kinds that bear on a plan.
const PLANNED_FIELDS: &str = "affinity allowedTopologies claimName completions containerPort containers cpu \
    globalDefault handler hostIP hostNetwork hostPort initContainers jobTemplate labels limits memory metadata \
    minReplicas namespace nodeAffinity nodeName nodeSelector overhead parallelism persistentVolumeClaim podAffinity \
    podAntiAffinity ports priority priorityClassName replicas requests resourceClaims resources restartPolicy \
    runtimeClassName scaleTargetRef scheduling schedulingGates spec storageClassName suspend taints template \
    tolerations topologySpreadConstraints volumeClaimTemplates volumeName volumes";
/// Everything under these does.
const PLANNED_TREES: &str = "affinity allowedTopologies limits nodeAffinity overhead resources scaleTargetRef \
    scheduling taints tolerations topologySpreadConstraints";
/// Nothing under these does, whatever it is called.
const UNPLANNED_TREES: &str = "env envFrom lifecycle livenessProbe readinessProbe securityContext startupProbe \
    strategy updateStrategy volumeMounts";

/// A list, a field of its items, and the values that the field may have. Parsing takes any other for "none".
const CHOICES: [(&str, &str, &[&str]); 5] = [
    ("tolerations", "operator", &["Equal", "Exists", "Gt", "Lt"]),
    ("tolerations", "effect", &["NoSchedule", "PreferNoSchedule", "NoExecute"]),
    ("taints", "effect", &["NoSchedule", "PreferNoSchedule", "NoExecute"]),
    ("topologySpreadConstraints", "whenUnsatisfiable", &["DoNotSchedule", "ScheduleAnyway"]),
    ("initContainers", "restartPolicy", &["Always", "OnFailure", "Never"]),
];
/// Any other resource has a domain, as in nvidia.com/gpu, or is a size of huge page.
const RESOURCES: [&str; 6] = ["cpu", "memory", "ephemeral-storage", "storage", "pods", "nodes"];

#[derive(Default)]
pub struct Findings {
    /// They would change the plan.
    pub mistakes: Vec<FieldError>,
    /// They would not, or may come from a newer version.
    pub oddities: Vec<FieldError>,
}

/// `schema` is the JSON Schema of the object's kind. In a custom kind, every field bears on the plan.
pub fn check(object: &Value, schema: &Value, is_custom: bool) -> Findings {
    let mut walk = Walk { definitions: &schema["$defs"], is_custom, path: Vec::new(), findings: Findings::default() };
    walk.value(object, schema);
    walk.findings
}

/// Whether a mistake in the field at `path` could change the plan.
pub fn is_planned(path: &[String]) -> bool {
    let passes_through = |trees: &str| path.iter().any(|step| is_among(trees, step));
    let is_field = path.last().is_some_and(|field| is_among(PLANNED_FIELDS, field));
    !passes_through(UNPLANNED_TREES) && (is_field || passes_through(PLANNED_TREES))
}

/// The known word that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |word: &str| word.to_lowercase().replace(['-', '_'], "");
    let word = Some(plain(word)).filter(|word| word.len() <= 64)?;
    let most = if word.len() < 6 { 1 } else { 2 };
    let distances = known.into_iter().map(|known| (strsim::osa_distance(&word, &plain(known)), known));
    distances.filter(|(distance, _)| *distance <= most).min().map(|(_, known)| known)
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

struct Walk<'a> {
    definitions: &'a Value,
    is_custom: bool,
    path: Vec<String>,
    findings: Findings,
}

impl<'a> Walk<'a> {
    fn value(&mut self, value: &Value, schema: &'a Value) {
        let schema = self.resolve(schema);
        match (value, schema["properties"].as_object()) {
            (Value::Array(items), _) => {
                for (index, item) in items.iter().enumerate() {
                    self.under(index.to_string(), |walk| walk.value(item, &schema["items"]));
                }
            }
            (Value::Object(fields), Some(known)) => {
                for (key, value) in fields {
                    self.under(key.clone(), |walk| walk.field(key, value, known));
                }
            }
            (Value::Object(fields), None)
                if self.path.last().is_some_and(|key| key == "requests" || key == "limits") =>
            {
                fields.keys().for_each(|name| self.under(name.clone(), |walk| walk.resource(name)));
            }
            (Value::String(text), _) if !text.is_empty() => self.choice(text),
            _ => {}
        }
    }

    fn under(&mut self, step: String, walk: impl FnOnce(&mut Self)) {
        self.path.push(step);
        walk(self);
        self.path.pop();
    }

    /// Looks through references, and through the "or null" of an optional field.
    fn resolve(&self, schema: &'a Value) -> &'a Value {
        match (schema["$ref"].as_str().and_then(|target| target.strip_prefix("#/$defs/")), schema["anyOf"].get(0)) {
            (Some(name), _) => self.resolve(&self.definitions[name]),
            (None, Some(first)) if schema["properties"].is_null() => self.resolve(first),
            _ => schema,
        }
    }

    fn field(&mut self, key: &str, value: &Value, known: &'a Map<String, Value>) {
        let is_top = self.path.len() == 1;
        match known.get(key) {
            // Programs write the status, and newer ones write more.
            _ if is_top && key == "status" => {}
            Some(schema) => self.value(value, schema),
            None if is_top && (matches!(key, "apiVersion" | "kind" | "metadata") || key.starts_with("x-")) => {}
            None if self.path.ends_with(&["kubelet", key].map(str::to_owned))
                && kubelet_settings::kind_of(key).is_some() => {}
            None => self.unknown_field(key, value, known),
        }
    }

    fn unknown_field(&mut self, key: &str, value: &Value, known: &Map<String, Value>) {
        let parents = &self.path[..self.path.len() - 1];
        let (cause, is_mistake) = match nearest(key, known.keys().map(String::as_str)) {
            Some(meant) => (
                format!("there is no such field: did you mean {meant}?"),
                self.is_custom || is_planned(&[parents, &[meant.to_owned()]].concat()),
            ),
            None if is_among(PLANNED_FIELDS, key) => {
                ("this field does not belong here: check its indentation".to_owned(), is_planned(&self.path))
            }
            None => ("Tenon knows no such field".to_owned(), false),
        };
        let is_empty = value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty);
        self.report(cause, is_mistake && !is_empty);
    }

    fn resource(&mut self, name: &str) {
        if !RESOURCES.contains(&name) && !name.contains('/') && !name.starts_with("hugepages-") {
            let advice = match nearest(name, RESOURCES) {
                Some(meant) => format!("did you mean {meant}?"),
                None => "a device's name has a domain, as in nvidia.com/gpu".to_owned(),
            };
            self.report(format!("there is no such resource: {advice}"), true);
        }
    }

    fn choice(&mut self, text: &str) {
        let [.., list, _, field] = self.path.as_slice() else { return };
        let found = CHOICES.iter().find(|(of_list, of_field, _)| of_list == list && of_field == field);
        if let Some((_, _, choices)) = found.filter(|(_, _, choices)| !choices.contains(&text)) {
            self.report(format!("{text:?} is not one of {}", choices.join(", ")), true);
        }
    }

    fn report(&mut self, cause: String, is_mistake: bool) {
        let list = if is_mistake { &mut self.findings.mistakes } else { &mut self.findings.oddities };
        list.push(FieldError { path: self.path.clone(), cause });
    }
}
