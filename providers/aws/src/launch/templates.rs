//! Creates launch templates as they are needed, and deletes them once they are not.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_ec2::types::{LaunchTemplate, ResourceType, TagSpecification};
use tenon_provider::{ProviderError, labels};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::contents::{Contents, NAME_PREFIX};
use crate::account::{Account, sdk_tags, tag};
use crate::cluster::Identity;
use crate::error::{CallError, FORBIDDEN, unless};

const NOT_FOUND: [&str; 2] = ["InvalidLaunchTemplateName.NotFoundException", "InvalidLaunchTemplateId.NotFound"];

pub struct Templates {
    account: Arc<Account>,
    cluster: Identity,
    lifetime: Duration,
    /// When each known template was last used, or else first seen. Held across a creation or a
    /// deletion, so that equal launches make a template once and never get one that is going.
    used: Mutex<HashMap<String, Instant>>,
    next_look: Mutex<Instant>,
}

impl Templates {
    pub fn new(account: Arc<Account>, cluster: Identity, lifetime: Duration) -> Self {
        Self { account, cluster, lifetime, used: Mutex::default(), next_look: Mutex::new(Instant::now()) }
    }

    /// Creates the template unless it exists, and returns its name.
    pub async fn ensure(&self, contents: &Contents<'_>) -> Result<String, ProviderError> {
        let name = contents.name();
        let mut used = self.used.lock().await;
        if !used.contains_key(&name) {
            let tags = TagSpecification::builder().resource_type(ResourceType::LaunchTemplate);
            let request = self.account.ec2.create_launch_template().launch_template_name(&name);
            let request = request
                .launch_template_data(contents.data())
                .tag_specifications(tags.set_tags(Some(sdk_tags(contents.tags))).build());
            let reply = self.account.call("CreateLaunchTemplate", request.send()).await;
            unless(&["InvalidLaunchTemplateName.AlreadyExistsException"], reply)?;
        }
        used.insert(name.clone(), Instant::now());
        Ok(name)
    }

    /// Call when EC2 says that a template is gone.
    pub async fn forget(&self, name: &str) {
        self.used.lock().await.remove(name);
    }

    /// One that cannot be deleted now goes later, as unused.
    pub async fn discard(&self, name: &str) {
        let mut used = self.used.lock().await;
        if self.delete(name).await.is_ok() {
            used.remove(name);
        }
    }

    /// Those that an earlier process or Karpenter left go a lifetime after they are first seen.
    pub async fn delete_unused(&self) -> Result<(), ProviderError> {
        let mut next_look = self.next_look.lock().await;
        if Instant::now() < *next_look {
            return Ok(());
        }
        *next_look = Instant::now() + self.lifetime / 2;
        for name in self.names(|_| true).await? {
            let mut used = self.used.lock().await;
            if used.entry(name.clone()).or_insert_with(Instant::now).elapsed() >= self.lifetime {
                used.remove(&name);
                self.delete(&name).await?;
            }
        }
        Ok(())
    }

    pub async fn delete_of_class(&self, class: &str) -> Result<(), ProviderError> {
        let deletion = async {
            for name in self.names(|template| tag(template.tags(), labels::NODE_CLASS) == Some(class)).await? {
                let mut used = self.used.lock().await;
                used.remove(&name);
                self.delete(&name).await?;
            }
            Ok(())
        };
        // A role that may only launch must still be able to let a class go.
        Ok(unless(&[FORBIDDEN], deletion.await).map(drop)?)
    }

    /// A node group's template may carry the cluster's tag too, but not the prefix.
    async fn names(&self, is_wanted: impl Fn(&LaunchTemplate) -> bool) -> Result<Vec<String>, CallError> {
        let request = self.account.ec2.describe_launch_templates().filters(self.cluster.filter());
        let pages = request.into_paginator().page_size(200).send();
        let found = self.account.list("DescribeLaunchTemplates", pages, |page| page.launch_templates).await?;
        let ours = found.into_iter().filter(|template| self.cluster.owns(template.tags()) && is_wanted(template));
        Ok(ours
            .filter_map(|template| template.launch_template_name)
            .filter(|name| name.starts_with(NAME_PREFIX))
            .collect())
    }

    async fn delete(&self, name: &str) -> Result<(), CallError> {
        let request = self.account.ec2.delete_launch_template().launch_template_name(name);
        unless(&NOT_FOUND, self.account.call("DeleteLaunchTemplate", request.send()).await).map(drop)
    }
}
