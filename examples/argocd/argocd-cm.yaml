# Health checks for Argo CD's own ConfigMap. Merge them into it, since applying this file would drop your other settings:
#
#   kubectl --namespace argocd patch configmap argocd-cm --type merge --patch-file argocd-cm.yaml
#
# If Argo CD comes from its Helm chart, put the keys under configs.cm. They need no useOpenLibs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
data:
  resource.customizations.health.nebula.inftyai.com_NodePool: |
    local conditions = {}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.observedGeneration == obj.metadata.generation then
        conditions[condition.type] = condition
      end
    end
    local ready, limited = conditions.Ready, conditions.BillingLimited
    if ready == nil then
      return {status = "Progressing", message = "Waiting for Nebula to check the pool's providers"}
    elseif ready.status ~= "True" then
      return {status = "Degraded", message = ready.message}
    elseif limited ~= nil and limited.status == "True" then
      return {status = "Degraded", message = limited.message}
    end
    return {status = "Healthy", message = ready.message}

  resource.customizations.health.nebula.inftyai.com_Queue: |
    local conditions = {}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.observedGeneration == obj.metadata.generation then
        conditions[condition.type] = condition
      end
    end
    local ready = conditions.Ready
    if ready == nil then
      return {status = "Progressing", message = "Waiting for Nebula to see the queue"}
    elseif ready.status ~= "True" and ready.reason ~= "Closed" then
      return {status = "Degraded", message = ready.message}
    end
    -- A closed queue and a spent budget are what the spec asks for, and must not hold up a sync.
    return {status = "Healthy", message = (conditions.BudgetExhausted or ready).message}

  resource.customizations.health.nebula.inftyai.com_NodeClaim: |
    local status = obj.status or {}
    local phase = status.phase or "Provisioning"
    local settled = phase == "Bound" or phase == "Terminated"
    return {status = settled and "Healthy" or "Progressing", message = status.message or phase}

  resource.customizations.health.nebula.inftyai.com_Sandbox: |
    local status = obj.status or {}
    local ready = {message = "Waiting for Nebula to see the Sandbox"}
    local exposed = {}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" then
        ready = condition
      elseif condition.type == "Exposed" and condition.observedGeneration == obj.metadata.generation then
        exposed = condition
      end
    end
    if exposed.status == "False" then
      return {status = "Degraded", message = exposed.message}
    end
    local health = "Progressing"
    if status.phase == "Failed" or ready.reason == "InvalidPod" then
      -- Only a new Sandbox helps.
      health = "Degraded"
    elseif status.phase == "Expired" then
      -- It ended as planned, like a Job that is complete.
      health = "Healthy"
    elseif status.phase == "Ready" and ready.observedGeneration == obj.metadata.generation then
      health = "Healthy"
    elseif status.phase == "Suspended" and ready.observedGeneration == obj.metadata.generation then
      -- Argo CD's own Suspended would hold up the next wave until someone resumed it.
      health = "Healthy"
    end
    return {status = health, message = ready.message}

  resource.customizations.health.nebula.inftyai.com_SandboxSet: |
    for _, ready in ipairs((obj.status or {}).conditions or {}) do
      if ready.type == "Ready" and ready.observedGeneration == obj.metadata.generation then
        local health = {MembersReady = "Healthy", MembersStarting = "Progressing"}
        return {status = health[ready.reason] or "Degraded", message = ready.message}
      end
    end
    return {status = "Progressing", message = "Waiting for Nebula to see the set"}

  resource.customizations.health.nebula.inftyai.com_Disk: |
    local status = obj.status or {}
    -- A Pending Disk gets its volume when a Pod first needs it, which may be in a later wave.
    local health = {Pending = "Healthy", Bound = "Healthy", Lost = "Degraded"}
    return {status = health[status.phase or ""] or "Progressing", message = status.message or status.phase or "Waiting for Nebula to see the Disk"}

  # kubectl nebula makes these, and they last a minute at most.
  resource.customizations.health.nebula.inftyai.com_Review: &review |
    local status = obj.status or {}
    if not status.answered then
      return {status = "Progressing", message = "Waiting for Nebula to answer"}
    end
    return {status = status.error and "Degraded" or "Healthy", message = status.error}
  resource.customizations.health.nebula.inftyai.com_ClusterReview: *review

  resource.customizations.health.nebula.inftyai.com_InstanceGroup: |
    for _, ready in ipairs((obj.status or {}).conditions or {}) do
      if ready.type == "Ready" and ready.observedGeneration == obj.metadata.generation then
        local health = {Ready = "Healthy", Error = "Degraded"}
        local paused = ready.reason == "UpgradePaused" and "Suspended"
        return {status = paused or health[obj.status.currentState] or "Progressing", message = ready.message}
      end
    end
    return {status = "Progressing", message = "Waiting for Nebula to see the group"}

  # Argo CD has no check for its own Applications, so a parent would start the next wave at once.
  # This one holds for every parent Application. If you have one already, keep yours.
  resource.customizations.health.argoproj.io_Application: |
    local status = obj.status or {}
    local health, sync = status.health or {}, status.sync or {}
    if health.status == "Degraded" then
      return {status = "Degraded", message = health.message}
    elseif sync.status == "Synced" and (health.status == "Healthy" or health.status == "Suspended") then
      return {status = health.status, message = health.message}
    end
    return {status = "Progressing", message = "Waiting for the Application to be synced and healthy"}
