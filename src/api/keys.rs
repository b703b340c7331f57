//! Annotations, finalizers and condition types. docs/resources.md describes each.

pub const FINALIZER: &str = "karpenter.sh/termination";
pub const CLASS_FINALIZER: &str = "karpenter.k8s.aws/termination";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// That label's value when a drain has set it, and not a user.
pub const EXCLUDED_BY_DRAIN: &str = "karpenter";

/// On a Node whose cordon is Tenon's. The value is the reason.
pub const HOLD: &str = "tenon.sh/hold";
pub const HOLD_STARTUP: &str = "Startup";
pub const HOLD_DAEMON_REPAIR: &str = "DaemonRepair";
pub const HOLD_HEADROOM: &str = "Headroom";
pub const HOLD_NOT_READY: &str = "NotReady";
pub const HOLD_STALE_LEASE: &str = "StaleLease";
pub const HOLD_REBOOT: &str = "Reboot";
pub const HOLD_REPLACEMENT: &str = "Replacement";
pub const HOLD_RETIRING: &str = "Retiring";
/// On a Node with several holds: those that rank below the one shown, separated by commas.
pub const OTHER_HOLDS: &str = "tenon.sh/other-holds";
/// On a held Node: until when pending pods may count on its room.
pub const BRIEF_UNTIL: &str = "tenon.sh/brief-until";
/// On a Node whose startup hold is lifted for a moment: the pod that is let on.
pub const OPEN_FOR: &str = "tenon.sh/open-for";
/// On a Node with a profile: how far its gates are on its present boot, as JSON.
pub const BOOT: &str = "tenon.sh/boot";
/// On a Node: `true` tells its boot gate that Tenon will lift a cordon.
pub const GUARDED: &str = "tenon.sh/guarded";
/// Set by a Node's boot gate: the ID of the boot that has ended.
pub const ENDED_BOOT: &str = "tenon.sh/ended-boot";
/// Set by a machine on which a runtime's install has failed: the last line that it printed.
pub const INSTALL_FAILED: &str = "tenon.sh/install-failed";
/// A label on the pods that Tenon runs itself.
pub const ROLE: &str = "tenon.sh/role";
pub const ROLE_PROBE: &str = "probe";
pub const ROLE_HEADROOM: &str = "headroom";
/// On a NodeClaim: a JSON map of the labels that something else will give its Node.
pub const EXPECTED_LABELS: &str = "tenon.sh/expected-labels";
/// Set by users on a Node: its cordon outlasts Tenon's hold.
pub const KEEP_CORDONED: &str = "tenon.sh/keep-cordoned";

/// On a Pod: the node that Tenon nominated it for.
pub const NOMINATED: &str = "tenon.sh/nominated";

/// On a NodeClaim: a JSON map from `namespace/workload` to the number of pods planned for it.
pub const PLANNED_PODS: &str = "tenon.sh/planned-pods";
/// On a NodeClaim launched by daemon repair: a JSON map from each planned DaemonSet to its size.
pub const REPAIRED_FOR: &str = "tenon.sh/repaired-for";
/// On a NodeClaim whose instance types fall short of its pool's `minValues`.
pub const MIN_VALUES_RELAXED: &str = "karpenter.sh/nodeclaim-min-values-relaxed";
/// On a NodeClaim: the runtime handlers in its user data, separated by commas.
pub const RUNTIME_HANDLERS: &str = "tenon.sh/runtime-handlers";
/// On a NodeClaim: the runtimes, sysctls and boot gate that it was launched with, as JSON.
pub const SETUP: &str = "tenon.sh/setup";
/// On a NodeClaim: how many launches were definitely refused.
pub const LAUNCH_ATTEMPT: &str = "tenon.sh/launch-attempt";
/// On a NodeClaim: the launch that it shares with identical claims.
pub const LAUNCH_BATCH: &str = "tenon.sh/launch-batch";
/// On a NodeClaim: its managed instance profile, which Karpenter would otherwise collect.
pub const INSTANCE_PROFILE: &str = "karpenter.k8s.aws/instance-profile-name";
/// On a NodeClaim: the generation of the EC2NodeClass that it was launched from.
pub const CLASS_GENERATION: &str = "tenon.sh/nodeclass-generation";
/// On a NodeClaim: since when its node has had no workload.
pub const EMPTY_SINCE: &str = "tenon.sh/empty-since";
/// On a NodeClaim that Tenon has marked as leaving: the ID of the move that it is part of.
pub const MOVE: &str = "tenon.sh/move";
/// On a NodeClaim: the moves whose pods it was launched for, separated by commas.
pub const REPLACES: &str = "tenon.sh/replaces";
/// On a NodeClaim: the pods that are leaving to make room for daemons, as JSON.
pub const ROOM: &str = "tenon.sh/room";
/// On a NodeClaim whose move was called off: until when no other is tried.
pub const KEPT_UNTIL: &str = "tenon.sh/kept-until";
/// On a NodeClaim: the kind of obstacle that its `DisruptionBlocked` condition describes.
pub const BLOCKED_BY: &str = "tenon.sh/blocked-by";
/// On a NodeClaim whose Node has had its `do-not-disrupt` too. From then on only the Node's counts.
pub const PROTECTION_COPIED: &str = "tenon.sh/do-not-disrupt-copied";
/// On a NodeClaim: when the cloud said that its instance is about to end.
pub const INTERRUPTED: &str = "tenon.sh/interrupted";
/// On a NodeClaim: the digests of its pool's template and of its class.
pub const POOL_DIGEST: &str = "tenon.sh/nodepool-digest";
pub const CLASS_DIGEST: &str = "tenon.sh/nodeclass-digest";
/// On a NodeClaim: when its drain ends, whatever is left.
pub const DEADLINE: &str = "karpenter.sh/nodeclaim-termination-timestamp";
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// On a Pod: repeats a deletion cost that Tenon has set.
pub const OWN_DELETION_COST: &str = "tenon.sh/deletion-cost";
/// A label that users give a Pod: `true` asks that its successor be Ready before it is evicted.
pub const SURGE: &str = "tenon.sh/surge";
/// The label by which a Deployment's ReplicaSet tells its pods from those of another.
pub const TEMPLATE_HASH: &str = "pod-template-hash";
/// Labels on a Pod that is waiting for its successor: its template's hash, and since when, in Unix seconds.
pub const SET_ASIDE: &str = "tenon.sh/set-aside";
pub const SET_ASIDE_AT: &str = "tenon.sh/set-aside-at";
/// A `PreferNoSchedule` taint on a Node that is to empty before others.
pub const NEXT_TO_EMPTY: &str = "tenon.sh/next-to-empty";
/// A second one, on such a Node if demand can do without it.
pub const SPARE: &str = "tenon.sh/spare";
/// A third, on a spare Node that has little left.
pub const NEARLY_EMPTY: &str = "tenon.sh/nearly-empty";
pub const ATTRITION_TAINTS: [&str; 3] = [NEXT_TO_EMPTY, SPARE, NEARLY_EMPTY];
/// On a NodeClaim that is larger than its pods need: until when that room is kept for growth.
pub const GROWTH_UNTIL: &str = "tenon.sh/growth-until";
/// On a NodePool and its claims: Karpenter's hash of the template, and the version of its method.
pub const POOL_HASH: &str = "karpenter.sh/nodepool-hash";
pub const POOL_HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
/// An annotation that users give a NodePool: a count or a percentage that daemon repair has in place of its budgets.
pub const REPAIR_BUDGET: &str = "tenon.sh/daemon-repair-budget";
/// On a NodeClaim whose type a NodeOverlay had changed.
pub const PRICE_OVERLAID: &str = "karpenter.sh/price-overlay-applied";
pub const CAPACITY_OVERLAID: &str = "karpenter.sh/capacity-overlay-applied";
/// On a NodeClaim: the drivers whose devices its pods were planned on, separated by commas.
pub const REQUESTED_DRIVERS: &str = "karpenter.sh/requested-dra-drivers";
/// On an EC2NodeClass: the allocatable that its nodes really reported, by instance type.
pub const OBSERVED_ALLOCATABLE: &str = "tenon.sh/observed-allocatable";

/// On an EC2NodeClass: its places in each reservation, and its placement group, as JSON.
pub const PLACEMENT: &str = tenon_provider::terms::Placement::ANNOTATION;
/// On a NodeClaim: a digest of each certificate authority that its node trusts, separated by commas.
pub const AUTHORITIES: &str = "tenon.sh/authorities";

/// The names of the objects that Tenon creates for itself.
pub const WEBHOOK_CONFIGURATION: &str = "tenon-sysctls";
pub const WEBHOOK_SECRET: &str = "tenon-webhook";
pub const DAEMON_SIZES: &str = "tenon-daemon-sizes";
pub const HEADROOM_PRIORITY: &str = "tenon-headroom";

pub const LAUNCHED: &str = "Launched";
pub const REGISTERED: &str = "Registered";
pub const DAEMONS_BOUND: &str = "DaemonsBound";
pub const INITIALIZED: &str = "Initialized";
/// The reason of `Initialized` on a node that did not open in time, and is kept all the same.
pub const STARTUP_STALLED: &str = "StartupStalled";
pub const DISRUPTION_REASON: &str = "DisruptionReason";
pub const DISRUPTION_BLOCKED: &str = "DisruptionBlocked";
/// The reason of `DisruptionBlocked` on a node that should go, and cannot.
pub const BLOCKED: &str = "Blocked";
pub const DRIFTED: &str = "Drifted";
pub const CONSOLIDATABLE: &str = "Consolidatable";
pub const CONSISTENT: &str = "ConsistentStateFound";
pub const DRAINED: &str = "Drained";
pub const VOLUMES_DETACHED: &str = "VolumesDetached";
pub const INSTANCE_TERMINATING: &str = "InstanceTerminating";
pub const FIELDS_HONOURED: &str = "FieldsHonoured";
pub const VALIDATION_SUCCEEDED: &str = "ValidationSucceeded";
pub const NODE_CLASS_READY: &str = "NodeClassReady";
pub const WRITES_ACCEPTED: &str = "WritesAccepted";
pub const REBOOTS_GUARDED: &str = "RebootsGuarded";
pub const REGISTRATION_HEALTHY: &str = "NodeRegistrationHealthy";
pub const READY_FOR_PROVISIONING: &str = "ReadyForProvisioning";
pub const PROVISIONING: &str = "Provisioning";
pub const SELF_CONTAINED: &str = "SelfContained";
