name: transformers
description: Each causal architecture of transformers, shrunk, and held to what must be true of a language model.
upstream: transformers==5.17.0
timeout: 30m

stages:
  - name: env
    required: true

  - name: install
    required: true

  # Left out: BLT and MusicGen, whose tokens are bytes and codebooks; Gemma 4's assistants, which need another model's
  # cache; and the models that add images or sound to a language model that is listed here.
  - name: equivalence
    with:
      modules:
        AXK1ForCausalLM: {candidate: tiny.py:AXK1ForCausalLM}
        AXK2ForCausalLM: {candidate: tiny.py:AXK2ForCausalLM}
        AfmoeForCausalLM: {candidate: tiny.py:AfmoeForCausalLM}
        ApertusForCausalLM: {candidate: tiny.py:ApertusForCausalLM}
        ArceeForCausalLM: {candidate: tiny.py:ArceeForCausalLM}
        AriaTextForCausalLM: {candidate: tiny.py:AriaTextForCausalLM}
        BambaForCausalLM: {candidate: tiny.py:BambaForCausalLM}
        BartForCausalLM: {candidate: tiny.py:BartForCausalLM}
        BertGenerationDecoder: {candidate: tiny.py:BertGenerationDecoder}
        BertLMHeadModel: {candidate: tiny.py:BertLMHeadModel}
        BigBirdForCausalLM: {candidate: tiny.py:BigBirdForCausalLM}
        BigBirdPegasusForCausalLM: {candidate: tiny.py:BigBirdPegasusForCausalLM}
        BioGptForCausalLM: {candidate: tiny.py:BioGptForCausalLM}
        BitNetForCausalLM: {candidate: tiny.py:BitNetForCausalLM}
        BlenderbotForCausalLM: {candidate: tiny.py:BlenderbotForCausalLM}
        BlenderbotSmallForCausalLM: {candidate: tiny.py:BlenderbotSmallForCausalLM}
        BloomForCausalLM: {candidate: tiny.py:BloomForCausalLM}
        CTRLLMHeadModel: {candidate: tiny.py:CTRLLMHeadModel}
        CamembertForCausalLM: {candidate: tiny.py:CamembertForCausalLM}
        CodeGenForCausalLM: {candidate: tiny.py:CodeGenForCausalLM}
        Cohere2ForCausalLM: {candidate: tiny.py:Cohere2ForCausalLM}
        Cohere2MoeForCausalLM: {candidate: tiny.py:Cohere2MoeForCausalLM}
        CohereCompassForCausalLM: {candidate: tiny.py:CohereCompassForCausalLM}
        CohereForCausalLM: {candidate: tiny.py:CohereForCausalLM}
        CpmAntForCausalLM: {candidate: tiny.py:CpmAntForCausalLM}
        CwmForCausalLM: {candidate: tiny.py:CwmForCausalLM}
        Data2VecTextForCausalLM: {candidate: tiny.py:Data2VecTextForCausalLM}
        DbrxForCausalLM: {candidate: tiny.py:DbrxForCausalLM}
        DeepseekV2ForCausalLM: {candidate: tiny.py:DeepseekV2ForCausalLM}
        DeepseekV32ForCausalLM: {candidate: tiny.py:DeepseekV32ForCausalLM}
        DeepseekV3ForCausalLM: {candidate: tiny.py:DeepseekV3ForCausalLM}
        DeepseekV4ForCausalLM: {candidate: tiny.py:DeepseekV4ForCausalLM}
        DiffLlamaForCausalLM: {candidate: tiny.py:DiffLlamaForCausalLM}
        DogeForCausalLM: {candidate: tiny.py:DogeForCausalLM}
        Dots1ForCausalLM: {candidate: tiny.py:Dots1ForCausalLM}
        ElectraForCausalLM: {candidate: tiny.py:ElectraForCausalLM}
        Emu3ForCausalLM: {candidate: tiny.py:Emu3ForCausalLM}
        Ernie4_5ForCausalLM: {candidate: tiny.py:Ernie4_5ForCausalLM}
        Ernie4_5_MoeForCausalLM: {candidate: tiny.py:Ernie4_5_MoeForCausalLM}
        ErnieForCausalLM: {candidate: tiny.py:ErnieForCausalLM}
        Exaone4ForCausalLM: {candidate: tiny.py:Exaone4ForCausalLM}
        ExaoneMoeForCausalLM: {candidate: tiny.py:ExaoneMoeForCausalLM}
        FalconForCausalLM: {candidate: tiny.py:FalconForCausalLM}
        FalconH1ForCausalLM: {candidate: tiny.py:FalconH1ForCausalLM}
        FalconMambaForCausalLM: {candidate: tiny.py:FalconMambaForCausalLM}
        FlexOlmoForCausalLM: {candidate: tiny.py:FlexOlmoForCausalLM}
        FuyuForCausalLM: {candidate: tiny.py:FuyuForCausalLM}
        GPT2LMHeadModel: {candidate: tiny.py:GPT2LMHeadModel}
        GPTBigCodeForCausalLM: {candidate: tiny.py:GPTBigCodeForCausalLM}
        GPTJForCausalLM: {candidate: tiny.py:GPTJForCausalLM}
        GPTNeoForCausalLM: {candidate: tiny.py:GPTNeoForCausalLM}
        GPTNeoXForCausalLM: {candidate: tiny.py:GPTNeoXForCausalLM}
        GPTNeoXJapaneseForCausalLM: {candidate: tiny.py:GPTNeoXJapaneseForCausalLM}
        Gemma2ForCausalLM: {candidate: tiny.py:Gemma2ForCausalLM}
        Gemma3ForCausalLM: {candidate: tiny.py:Gemma3ForCausalLM}
        Gemma3nForCausalLM: {candidate: tiny.py:Gemma3nForCausalLM}
        Gemma4ForCausalLM: {candidate: tiny.py:Gemma4ForCausalLM}
        Gemma4UnifiedForCausalLM: {candidate: tiny.py:Gemma4UnifiedForCausalLM}
        GemmaForCausalLM: {candidate: tiny.py:GemmaForCausalLM}
        GitForCausalLM: {candidate: tiny.py:GitForCausalLM}
        Glm4ForCausalLM: {candidate: tiny.py:Glm4ForCausalLM}
        Glm4MoeForCausalLM: {candidate: tiny.py:Glm4MoeForCausalLM}
        Glm4MoeLiteForCausalLM: {candidate: tiny.py:Glm4MoeLiteForCausalLM}
        GlmForCausalLM: {candidate: tiny.py:GlmForCausalLM}
        GlmMoeDsaForCausalLM: {candidate: tiny.py:GlmMoeDsaForCausalLM}
        GptOssForCausalLM: {candidate: tiny.py:GptOssForCausalLM}
        GraniteForCausalLM: {candidate: tiny.py:GraniteForCausalLM}
        GraniteMoeForCausalLM: {candidate: tiny.py:GraniteMoeForCausalLM}
        GraniteMoeHybridForCausalLM: {candidate: tiny.py:GraniteMoeHybridForCausalLM}
        GraniteMoeSWAForCausalLM: {candidate: tiny.py:GraniteMoeSWAForCausalLM}
        GraniteMoeSharedForCausalLM: {candidate: tiny.py:GraniteMoeSharedForCausalLM}
        GraniteSWAForCausalLM: {candidate: tiny.py:GraniteSWAForCausalLM}
        HYV3ForCausalLM: {candidate: tiny.py:HYV3ForCausalLM}
        HYV4ForCausalLM: {candidate: tiny.py:HYV4ForCausalLM}
        HeliumForCausalLM: {candidate: tiny.py:HeliumForCausalLM}
        HrmTextForCausalLM: {candidate: tiny.py:HrmTextForCausalLM}
        HunYuanDenseV1ForCausalLM: {candidate: tiny.py:HunYuanDenseV1ForCausalLM}
        HunYuanMoEV1ForCausalLM: {candidate: tiny.py:HunYuanMoEV1ForCausalLM}
        HyperCLOVAXForCausalLM: {candidate: tiny.py:HyperCLOVAXForCausalLM}
        InklingForCausalLM: {candidate: tiny.py:InklingForCausalLM}
        Jais2ForCausalLM: {candidate: tiny.py:Jais2ForCausalLM}
        JambaForCausalLM: {candidate: tiny.py:JambaForCausalLM}
        JetMoeForCausalLM: {candidate: tiny.py:JetMoeForCausalLM}
        KimiLinearForCausalLM: {candidate: tiny.py:KimiLinearForCausalLM}
        LagunaForCausalLM: {candidate: tiny.py:LagunaForCausalLM}
        Lfm2ForCausalLM: {candidate: tiny.py:Lfm2ForCausalLM}
        Lfm2MoeForCausalLM: {candidate: tiny.py:Lfm2MoeForCausalLM}
        Llama4ForCausalLM: {candidate: tiny.py:Llama4ForCausalLM}
        LlamaForCausalLM: {candidate: tiny.py:LlamaForCausalLM}
        LongcatFlashForCausalLM: {candidate: tiny.py:LongcatFlashForCausalLM}
        MBartForCausalLM: {candidate: tiny.py:MBartForCausalLM}
        Mamba2ForCausalLM: {candidate: tiny.py:Mamba2ForCausalLM}
        MambaForCausalLM: {candidate: tiny.py:MambaForCausalLM}
        MarianForCausalLM: {candidate: tiny.py:MarianForCausalLM}
        MegatronBertForCausalLM: {candidate: tiny.py:MegatronBertForCausalLM}
        MellumForCausalLM: {candidate: tiny.py:MellumForCausalLM}
        MiMoV2FlashForCausalLM: {candidate: tiny.py:MiMoV2FlashForCausalLM}
        MiniCPM3ForCausalLM: {candidate: tiny.py:MiniCPM3ForCausalLM}
        MiniMaxForCausalLM: {candidate: tiny.py:MiniMaxForCausalLM}
        MiniMaxM2ForCausalLM: {candidate: tiny.py:MiniMaxM2ForCausalLM}
        MiniMaxM3VLForCausalLM: {candidate: tiny.py:MiniMaxM3VLForCausalLM}
        Ministral3ForCausalLM: {candidate: tiny.py:Ministral3ForCausalLM}
        MinistralForCausalLM: {candidate: tiny.py:MinistralForCausalLM}
        MistralForCausalLM: {candidate: tiny.py:MistralForCausalLM}
        MixtralForCausalLM: {candidate: tiny.py:MixtralForCausalLM}
        MllamaForCausalLM: {candidate: tiny.py:MllamaForCausalLM}
        ModernBertDecoderForCausalLM: {candidate: tiny.py:ModernBertDecoderForCausalLM}
        MoshiForCausalLM: {candidate: tiny.py:MoshiForCausalLM}
        MptForCausalLM: {candidate: tiny.py:MptForCausalLM}
        MvpForCausalLM: {candidate: tiny.py:MvpForCausalLM}
        NanoChatForCausalLM: {candidate: tiny.py:NanoChatForCausalLM}
        NemotronForCausalLM: {candidate: tiny.py:NemotronForCausalLM}
        NemotronHForCausalLM: {candidate: tiny.py:NemotronHForCausalLM}
        OPTForCausalLM: {candidate: tiny.py:OPTForCausalLM}
        Olmo2ForCausalLM: {candidate: tiny.py:Olmo2ForCausalLM}
        Olmo3ForCausalLM: {candidate: tiny.py:Olmo3ForCausalLM}
        OlmoForCausalLM: {candidate: tiny.py:OlmoForCausalLM}
        OlmoHybridForCausalLM: {candidate: tiny.py:OlmoHybridForCausalLM}
        OlmoeForCausalLM: {candidate: tiny.py:OlmoeForCausalLM}
        OpenAIGPTLMHeadModel: {candidate: tiny.py:OpenAIGPTLMHeadModel}
        PLBartForCausalLM: {candidate: tiny.py:PLBartForCausalLM}
        PegasusForCausalLM: {candidate: tiny.py:PegasusForCausalLM}
        PersimmonForCausalLM: {candidate: tiny.py:PersimmonForCausalLM}
        Phi3ForCausalLM: {candidate: tiny.py:Phi3ForCausalLM}
        PhiForCausalLM: {candidate: tiny.py:PhiForCausalLM}
        PhimoeForCausalLM: {candidate: tiny.py:PhimoeForCausalLM}
        ProphetNetForCausalLM: {candidate: tiny.py:ProphetNetForCausalLM}
        Qwen2ForCausalLM: {candidate: tiny.py:Qwen2ForCausalLM}
        Qwen2MoeForCausalLM: {candidate: tiny.py:Qwen2MoeForCausalLM}
        Qwen3ForCausalLM: {candidate: tiny.py:Qwen3ForCausalLM}
        Qwen3MoeForCausalLM: {candidate: tiny.py:Qwen3MoeForCausalLM}
        Qwen3NextForCausalLM: {candidate: tiny.py:Qwen3NextForCausalLM}
        Qwen3_5ForCausalLM: {candidate: tiny.py:Qwen3_5ForCausalLM}
        Qwen3_5MoeForCausalLM: {candidate: tiny.py:Qwen3_5MoeForCausalLM}
        Qwen4ExpForCausalLM: {candidate: tiny.py:Qwen4ExpForCausalLM}
        RecurrentGemmaForCausalLM: {candidate: tiny.py:RecurrentGemmaForCausalLM}
        ReformerModelWithLMHead: {candidate: tiny.py:ReformerModelWithLMHead}
        RemBertForCausalLM: {candidate: tiny.py:RemBertForCausalLM}
        RoCBertForCausalLM: {candidate: tiny.py:RoCBertForCausalLM}
        RoFormerForCausalLM: {candidate: tiny.py:RoFormerForCausalLM}
        RobertaForCausalLM: {candidate: tiny.py:RobertaForCausalLM}
        RobertaPreLayerNormForCausalLM: {candidate: tiny.py:RobertaPreLayerNormForCausalLM}
        RwkvForCausalLM: {candidate: tiny.py:RwkvForCausalLM}
        SeedOssForCausalLM: {candidate: tiny.py:SeedOssForCausalLM}
        SmolLM3ForCausalLM: {candidate: tiny.py:SmolLM3ForCausalLM}
        SolarOpenForCausalLM: {candidate: tiny.py:SolarOpenForCausalLM}
        StableLmForCausalLM: {candidate: tiny.py:StableLmForCausalLM}
        Starcoder2ForCausalLM: {candidate: tiny.py:Starcoder2ForCausalLM}
        TrOCRForCausalLM: {candidate: tiny.py:TrOCRForCausalLM}
        VaultGemmaForCausalLM: {candidate: tiny.py:VaultGemmaForCausalLM}
        WhisperForCausalLM: {candidate: tiny.py:WhisperForCausalLM}
        XGLMForCausalLM: {candidate: tiny.py:XGLMForCausalLM}
        XLMRobertaForCausalLM: {candidate: tiny.py:XLMRobertaForCausalLM}
        XLMRobertaXLForCausalLM: {candidate: tiny.py:XLMRobertaXLForCausalLM}
        XLMWithLMHeadModel: {candidate: tiny.py:XLMWithLMHeadModel}
        XLNetLMHeadModel: {candidate: tiny.py:XLNetLMHeadModel}
        XmodForCausalLM: {candidate: tiny.py:XmodForCausalLM}
        YoutuForCausalLM: {candidate: tiny.py:YoutuForCausalLM}
        Zamba2ForCausalLM: {candidate: tiny.py:Zamba2ForCausalLM}
        ZambaForCausalLM: {candidate: tiny.py:ZambaForCausalLM}
        ZayaForCausalLM: {candidate: tiny.py:ZayaForCausalLM}
        xLSTMForCausalLM: {candidate: tiny.py:xLSTMForCausalLM}
    known:
      causality/BigBirdForCausalLM/*: &looks_ahead
        reason: its mask lets it see later tokens, although it is a decoder
        outcome: wrong
        tensor: logits
        error: 1.5
      causality/MegatronBertForCausalLM/*: *looks_ahead
      causality/RemBertForCausalLM/*: *looks_ahead
      causality/RoFormerForCausalLM/*: *looks_ahead
      cache/BigBirdForCausalLM/*: *looks_ahead
      cache/MegatronBertForCausalLM/*: *looks_ahead
      cache/RemBertForCausalLM/*: *looks_ahead
      cache/RoFormerForCausalLM/*: *looks_ahead
      causality/DogeForCausalLM/*: &doge
        reason: with SDPA and no padding, it sees later tokens
        outcome: wrong
        tensor: logits
        error: 3.1
      cache/DogeForCausalLM/*: *doge
      left_padding/DogeForCausalLM/*: *doge
      packed/DogeForCausalLM/*: *doge
      attention/DogeForCausalLM/*: *doge
      causality/ProphetNetForCausalLM/*: &prophetnet
        reason: its logits depend on later tokens
        outcome: wrong
        tensor: logits
        error: 0.025
      cache/ProphetNetForCausalLM/*: {<<: *prophetnet, error: 0.78}
      attention/MoshiForCausalLM/*: &moshi
        reason: it builds no mask unless it is given one
        outcome: wrong
        tensor: logits
        error: 3.4
      packed/MoshiForCausalLM/*: *moshi
      cache/MoshiForCausalLM/*:
        reason: its cache keeps to the sliding window, and a full pass does not
        outcome: wrong
        tensor: logits
        error: 2.6
        where: {edge: [24, 256]}
      attention/Gemma2ForCausalLM/*: &uncapped
        reason: SDPA leaves out the soft cap of the scores
        outcome: wrong
        tensor: logits
        error: 0.004
      attention/VaultGemmaForCausalLM/*: *uncapped
      cache/RobertaForCausalLM/*: &roberta
        reason: generate counts positions from 0, and a full pass from after the padding token
        outcome: wrong
        tensor: logits
        error: 2.4
      cache/CamembertForCausalLM/*: *roberta
      cache/Data2VecTextForCausalLM/*: *roberta
      cache/RobertaPreLayerNormForCausalLM/*: *roberta
      cache/XLMRobertaForCausalLM/*: *roberta
      cache/XLMRobertaXLForCausalLM/*: *roberta
      cache/XmodForCausalLM/*: *roberta
      cache/GitForCausalLM/*: &git
        reason: a step of decoding adds the length of the cache to its position again
        outcome: wrong
        tensor: logits
        error: 2.4
      left_padding/GitForCausalLM/*: *git
      checkpointing/GitForCausalLM/*: &git_loss
        reason: its loss leaves out the logits of an image, even if there is none
        outcome: crashed
        message: Expected input batch_size
      accumulation/GitForCausalLM/*: *git_loss
      cache/RwkvForCausalLM/*:
        reason: a step of decoding mixes the rows of a batch
        outcome: wrong
        tensor: logits
        error: 0.5
        where: {rows: 3}
      cache/RecurrentGemmaForCausalLM/*:
        reason: a prompt of one token continues from the previous call's state
        outcome: wrong
        tensor: logits
        error: 0.14
        where: {short_prompt: true}
      masked/xLSTMForCausalLM/*: &unmasked
        reason: part of it ignores the mask
        outcome: wrong
        tensor: logits
        error: 3.1
      left_padding/xLSTMForCausalLM/*: *unmasked
      masked/DeepseekV4ForCausalLM/*: {<<: *unmasked, error: 2.1}
      left_padding/DeepseekV4ForCausalLM/*: {<<: *unmasked, error: 1}
      masked/RecurrentGemmaForCausalLM/*: {<<: *unmasked, error: 0.29}
      left_padding/RecurrentGemmaForCausalLM/*: {<<: *unmasked, error: 0.1}
      left_padding/ReformerModelWithLMHead/*:
        reason: generate drops the mask
        outcome: wrong
        tensor: logits
        error: 2
      accumulation/BartForCausalLM/*: &uncounted
        reason: it takes num_items_in_batch and ignores it, so the Trainer sums its losses
        outcome: wrong
        tensor: loss
        error: 2
        where: {counted: true}
      accumulation/BigBirdPegasusForCausalLM/*: *uncounted
      accumulation/BlenderbotForCausalLM/*: *uncounted
      accumulation/BlenderbotSmallForCausalLM/*: *uncounted
      accumulation/CpmAntForCausalLM/*: *uncounted
      accumulation/MBartForCausalLM/*: *uncounted
      accumulation/MarianForCausalLM/*: *uncounted
      accumulation/MvpForCausalLM/*: *uncounted
      accumulation/PLBartForCausalLM/*: *uncounted
      accumulation/PegasusForCausalLM/*: *uncounted
      accumulation/ProphetNetForCausalLM/*: *uncounted
      accumulation/TrOCRForCausalLM/*: *uncounted
      accumulation/WhisperForCausalLM/*: *uncounted
      accumulation/XLMWithLMHeadModel/*: *uncounted
      accumulation/XLNetLMHeadModel/*: *uncounted
      checkpointing/RoFormerForCausalLM/*:
        - &fills_its_cache
          reason: the repeated pass adds to its cache again
          outcome: crashed
          message: Recomputed values
        - {<<: *fills_its_cache, message: The size of tensor a}
      autocast/BloomForCausalLM/*:
        reason: ALiBi is added to the scores in bf16
        outcome: wrong
        tensor: output of *.self_attention.attention_dropout
        error: 1.1
      autocast/DbrxForCausalLM/*: &mixes_dtypes
        reason: under autocast, it writes bf16 into an fp32 tensor
        outcome: crashed
        message: index_add_
      autocast/XmodForCausalLM/*: {<<: *mixes_dtypes, message: Index put requires}
      # These two show only on a GPU, whose autocast covers other operations. DBRX's shows only on a CPU.
      autocast/InklingForCausalLM/*: {<<: *mixes_dtypes, message: cannot be converted to type c10::BFloat16}
      autocast/XLNetLMHeadModel/*:
        reason: its positions become angles in bf16
        outcome: wrong
        tensor: output of *.rel_attn.dropout
        error: 0.07
