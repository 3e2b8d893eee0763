//! The view of a request that rules receive.

use super::settings::MutableFields;
use super::{
    Config, Gvk, Lookup, ObjectKey, ObjectReader, Origin, Selector, SubmittedObjects, ValidationRequest,
    decode_item,
};
use crate::engine::{
    ChangeHandler, FieldContext, FieldResult, FindingCollector, ImmutabilityPolicy, Object, ObjectView,
};

/// The objects, the configuration and the lookups that are available to a rule.
pub struct RuleContext<'a> {
    pub gvk: Gvk<'a>,
    pub object: ObjectView<'a>,
    pub old: Option<ObjectView<'a>>,
    /// The objects without defaults, for a rule that depends on whether the author set a field.
    pub submitted: SubmittedObjects<'a>,
    pub origin: Origin,
    pub is_dry_run: bool,
    pub config: &'a Config,
    pub field_context: &'a FieldContext<'a>,
    request: &'a ValidationRequest<'a>,
}

impl<'a> RuleContext<'a> {
    pub fn new(
        request: &'a ValidationRequest<'a>,
        config: &'a Config,
        field_context: &'a FieldContext<'a>,
    ) -> Self {
        let to_view = |object: Object<'a>| ObjectView::from_root(object.root, field_context);
        let ValidationRequest { gvk, object, old, origin, is_dry_run, .. } = *request;
        Self {
            gvk,
            object: to_view(object),
            old: old.map(to_view),
            submitted: request.get_submitted_objects(),
            origin,
            is_dry_run,
            config,
            field_context,
            request,
        }
    }

    /// Decodes the status of the old object. It is decoded on demand because few rules read it.
    pub fn decode_old_status(&self) -> ObjectView<'a> {
        ObjectView::from_root(
            self.request.old.map_or_default(|old| old.decode_status(self.field_context.arena)),
            self.field_context,
        )
    }

    pub fn get_reader(&self) -> &'a dyn ObjectReader {
        self.request.reader
    }

    /// Looks up the object `key`, whose kind must be a declared dependency.
    pub fn get_object(&self, key: ObjectKey<'_>) -> Lookup<ObjectView<'a>> {
        self.request
            .reader
            .get_object(key, self.field_context.arena)
            .map(|object| ObjectView::from_root(object, self.field_context))
    }

    /// Lists at least the objects that `selector` matches, of the kind and in the namespace of `key`.
    pub fn list_objects(
        &self,
        key: ObjectKey<'_>,
        selector: Selector,
    ) -> Lookup<impl Iterator<Item = ObjectView<'a>> + use<'a>> {
        let (field_context, reader) = (self.field_context, self.request.reader);
        let items = reader.list_objects(key.gvk, key.namespace, selector, field_context.arena);
        items.map(|items| {
            items
                .iter()
                .map(move |item| ObjectView::from_root(decode_item(item, field_context.arena), field_context))
        })
    }

    /// Returns the error of the failed lookup of `key`. It is `None` if lookups are off.
    pub fn get_lookup_error(&self, key: ObjectKey<'_>) -> Option<&'a str> {
        self.request.reader.get_error(key)
    }

    /// Reports the changes under `spec_path` that neither `policy` nor the configuration allows.
    pub fn validate_immutable_fields(
        &self,
        spec_path: &'a str,
        policy: &ImmutabilityPolicy,
        handle_change: ChangeHandler,
        collector: &mut FindingCollector,
    ) -> FieldResult {
        if let Some(Ok(old)) = self.old.map(|old| old.get_path(spec_path)) {
            let mutable_patterns =
                self.config.settings.get().map(|fields: &MutableFields| fields.get_patterns(self.gvk.kind));
            policy.compare_specs(
                [old, self.object.get_path(spec_path)?],
                mutable_patterns.unwrap_or_default(),
                handle_change,
                collector,
            );
        }
        Ok(())
    }
}
