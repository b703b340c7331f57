//! The instance profiles that Tenon makes for classes that name a role.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_sdk_iam::types::{InstanceProfile, Tag};
use kube::ResourceExt;
use sha2::{Digest, Sha256};
use tenon_ec2::{EC2NodeClass, EC2NodeClassStatus as Status, tags};
use tenon_provider::ProviderError;
use tokio::time::Instant;

use crate::account::Account;
use crate::error::{CallError, unless};
use crate::lock;

const NOT_FOUND: [&str; 1] = ["NoSuchEntity"];
/// IAM's request limits are low, and shared by every region.
const RECHECK: Duration = Duration::from_secs(15 * 60);

pub struct Profiles {
    account: Arc<Account>,
    cluster: String,
    isolated_vpc: bool,
    /// By the class's UID and role: the profile's name, and when it was last seen to hold the role.
    checked: Mutex<HashMap<(String, String), (String, Instant)>>,
}

impl Profiles {
    pub fn new(account: Arc<Account>, cluster: String, isolated_vpc: bool) -> Self {
        Self { account, cluster, isolated_vpc, checked: Mutex::default() }
    }

    /// The name of the class's profile. A new role gets a new one, so running nodes keep theirs.
    pub async fn ensure(&self, class: &EC2NodeClass) -> Result<Option<String>, ProviderError> {
        let Some(role) = class.spec.role.as_deref().and_then(|path| path.rsplit('/').next()) else {
            return Ok(class.spec.instance_profile.clone());
        };
        let key = (class.uid().unwrap_or_default(), role.to_owned());
        if let Some((name, _)) = lock(&self.checked).get(&key).filter(|(_, at)| at.elapsed() < RECHECK) {
            return Ok(Some(name.clone()));
        }
        // The name that Karpenter chose has a random part, so only the status can tell it.
        let name = match class.status.as_ref().and_then(|status| status.instance_profile.clone()) {
            Some(name) if self.get(&name).await?.is_some_and(|profile| holds(&profile, role)) => name,
            _ => self.create(class, role).await?,
        };
        lock(&self.checked).insert(key, (name.clone(), Instant::now()));
        Ok(Some(name))
    }

    /// Safe to repeat from any point, because the name follows from the class and the role.
    async fn create(&self, class: &EC2NodeClass, role: &str) -> Result<String, ProviderError> {
        let (account, path) = (&self.account, self.path(class));
        let number =
            Sha256::digest(format!("{path}{role}"))[..8].iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        let name = format!("{}_{number}", self.cluster);
        match self.get(&name).await? {
            Some(profile) if holds(&profile, role) => return Ok(name),
            Some(_) => {}
            None => {
                let tags = tags::for_profile(&self.cluster, class, &account.region).into_iter();
                let tags = tags.filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok()).collect();
                let request = account.iam.create_instance_profile().instance_profile_name(&name);
                let request = request.path(path).set_tags(Some(tags));
                unless(&["EntityAlreadyExists"], account.call("CreateInstanceProfile", request.send()).await)?;
            }
        }
        let request = account.iam.add_role_to_instance_profile().instance_profile_name(&name).role_name(role);
        match account.call("AddRoleToInstanceProfile", request.send()).await {
            Ok(_) => Ok(name),
            Err(error) if error.is_definite => Err(ProviderError::NotFound {
                condition: Status::INSTANCE_PROFILE_READY,
                message: format!("spec.role {role}: {}", error.message),
            }),
            Err(error) => Err(error.into()),
        }
    }

    /// Deletes those of every role that the class has had, whichever controller made them.
    pub async fn delete_of_class(&self, class: &EC2NodeClass) -> Result<(), ProviderError> {
        // A class that names its own profile must go even where IAM is forbidden or out of reach.
        let is_optional = class.spec.role.is_none();
        if is_optional && self.isolated_vpc {
            return Ok(());
        }
        let (account, path) = (&self.account, self.path(class));
        let pages = account.iam.list_instance_profiles().path_prefix(&path).into_paginator().send();
        let profiles = match account.list("ListInstanceProfiles", pages, |page| Some(page.instance_profiles)).await {
            Err(error) if is_optional && error.is_definite => return Ok(()),
            listed => listed?,
        };
        for profile in profiles {
            if profile.path == path {
                self.delete(profile).await?;
            }
        }
        if !is_optional {
            self.delete_legacy(class).await?;
        }
        lock(&self.checked).retain(|(uid, _), _| class.metadata.uid.as_ref() != Some(uid));
        Ok(())
    }

    /// Before it had a path for each class, Karpenter named a profile by the FNV-1 hash of the region and the class.
    async fn delete_legacy(&self, class: &EC2NodeClass) -> Result<(), CallError> {
        let seed = format!("{}{}", self.account.region, class.name_any());
        let name = format!("{}_{}", self.cluster, tenon_provider::fnv::hash(seed.as_bytes()));
        let is_ours = |profile: &InstanceProfile| {
            profile.tags().iter().any(|tag| tag.key == format!("kubernetes.io/cluster/{}", self.cluster))
        };
        let deletion = async {
            match self.get(&name).await?.filter(is_ours) {
                Some(profile) => self.delete(profile).await,
                None => Ok(()),
            }
        };
        // The class must go even where the role may not touch that profile.
        unless(&["AccessDenied"], deletion.await).map(drop)
    }

    async fn delete(&self, profile: InstanceProfile) -> Result<(), CallError> {
        let (account, name) = (&self.account, profile.instance_profile_name);
        for role in profile.roles {
            let request = account.iam.remove_role_from_instance_profile().instance_profile_name(&name);
            let request = request.role_name(role.role_name);
            unless(&NOT_FOUND, account.call("RemoveRoleFromInstanceProfile", request.send()).await)?;
        }
        let request = account.iam.delete_instance_profile().instance_profile_name(name);
        unless(&NOT_FOUND, account.call("DeleteInstanceProfile", request.send()).await).map(drop)
    }

    async fn get(&self, name: &str) -> Result<Option<InstanceProfile>, CallError> {
        let request = self.account.iam.get_instance_profile().instance_profile_name(name);
        let reply = unless(&NOT_FOUND, self.account.call("GetInstanceProfile", request.send()).await)?;
        Ok(reply.and_then(|reply| reply.instance_profile))
    }

    fn path(&self, class: &EC2NodeClass) -> String {
        format!("/karpenter/{}/{}/{}/", self.account.region, self.cluster, class.uid().unwrap_or_default())
    }
}

fn holds(profile: &InstanceProfile, role: &str) -> bool {
    profile.roles.iter().any(|held| held.role_name.eq_ignore_ascii_case(role))
}
